"""The register of patterns, and the themes: which patterns and sizes go together in one graph."""

from dataclasses import dataclass

CHANNELS = (1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 17, 24, 32, 32, 33, 40, 48, 64)
SIZES = (1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33)
LENGTHS = (*SIZES, 47, 48, 49, 59, 60, 61, 63, 64, 65, 97, 128, 129)

# The families of patterns.
GENERAL, MOVING, IMAGES, SEQUENCES = "general", "moving", "images", "sequences"
ELEMENTWISE, INDEXING, DECODERS, LOOPS = "elementwise", "indexing", "decoders", "loops"

PATTERNS = {}  # Filled by importing graphs.patterns.


@dataclass(frozen=True)
class Pattern:
    add: object
    family: str | None
    weight: float
    extra: dict

    def weight_in(self, theme):
        return self.weight * theme.families.get(self.family, 0) + self.extra.get(theme.name, 0)


def pattern(family=None, weight=1, **extra):
    """Register `function(g, x)`. It has `weight` within its family, and `extra` weight in the themes that it names."""

    def register(function):
        assert function.__name__ not in PATTERNS
        assert extra.keys() <= THEMES.keys()
        PATTERNS[function.__name__] = Pattern(function, family, weight, extra)
        return function

    return register


@dataclass(frozen=True)
class Theme:
    name: str
    families: dict  # Their weights.
    turns: int = 1  # How many seeds of each round get this theme.
    image_share: float = 0.6  # The other graphs start from sequences.
    most_nodes: int = 40  # No pattern starts after this many.
    runs: int = 16
    batches: tuple = (1, 1, 2, 3, 4, 5)
    sides: tuple = SIZES
    sample_sides: tuple = ((13, 18), (30, 25))  # Of the images that a graph is grown on.
    channels: tuple = (*CHANNELS, *[16] * len(CHANNELS))
    features: tuple = CHANNELS
    redraws_all: bool = False  # No size is fixed, and each is drawn afresh for every run.


_THEMES = [
    Theme("image", {GENERAL: 1, ELEMENTWISE: 0.2, MOVING: 1, IMAGES: 4}, turns=2, image_share=1),
    Theme("sequence", {GENERAL: 1, ELEMENTWISE: 0.2, MOVING: 1, SEQUENCES: 3}, turns=2, image_share=0),
    Theme(
        "mixed",
        {GENERAL: 1, ELEMENTWISE: 0.5, MOVING: 2, IMAGES: 1, SEQUENCES: 1, INDEXING: 0.5, DECODERS: 0.5, LOOPS: 0.1},
        turns=2,
    ),
    Theme("elementwise", {GENERAL: 1, ELEMENTWISE: 5, MOVING: 0.5}),
    Theme("indexing", {GENERAL: 1, MOVING: 0.5, INDEXING: 4}),
    Theme("decoder", {GENERAL: 0.5, ELEMENTWISE: 0.2, SEQUENCES: 0.5, DECODERS: 4}, image_share=0),
    Theme("shapes", {GENERAL: 1, MOVING: 3}),
    Theme("int8", {GENERAL: 1}),
    Theme("loop", {GENERAL: 1, ELEMENTWISE: 0.2, MOVING: 1, IMAGES: 1, SEQUENCES: 1, INDEXING: 0.2, LOOPS: 2}),
    Theme("recurrent", {GENERAL: 0.5, SEQUENCES: 0.3}, image_share=0, most_nodes=10, runs=8),
    Theme("growing", {}, image_share=0),  # Loops whose sizes change from trip to trip.
    Theme(
        "large",  # Enough pixels for the passes that keep tensors in cache.
        {GENERAL: 1, IMAGES: 5},
        image_share=1,
        most_nodes=15,
        runs=6,
        batches=(1, 2, 3, 4, 5, 6, 8, 9),
        sides=(37, 48, 50, 63, 64, 65, 80),
        redraws_all=True,
    ),
    Theme(
        "wide",  # Enough channels for products to be cut into blocks.
        {GENERAL: 1, SEQUENCES: 1},
        most_nodes=15,
        runs=6,
        sides=SIZES[:14],
        sample_sides=((5, 6), (11, 8)),
        channels=(120, 128, 200, 257),
        features=(256, 384, 1025, 1100),
    ),
    Theme(
        "narrow",
        {GENERAL: 0.3},
        image_share=0.3,
        most_nodes=10,
        runs=6,
        sides=SIZES[:10],
        sample_sides=((5, 6), (3, 8)),
        channels=(120, 200),
        features=(128, 131, 256),
    ),
]
THEMES = {theme.name: theme for theme in _THEMES}
ROUND = [theme for theme in _THEMES for _ in range(theme.turns)]
