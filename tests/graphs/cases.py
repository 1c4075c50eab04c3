"""A seed's case: a graph, and a sequence of inputs for it."""

import graphs.patterns  # noqa: F401 (registers them)
from graphs.generator import NAMES, Generator
from graphs.graph import Case
from graphs.themes import LENGTHS, ROUND, THEMES

_SETTINGS = ((1, "avx512vnni"), (2, "baseline"), (2, "avx2"), (1, "baseline"), (3, "avx512vnni"))
_MOVES = (*["step"] * 5, *["draw"] * 4, "all", "all", "equal", "back", "ones")
_KINDS_OF_DATA = (*["normal"] * 7, "zeros", "large", "wide", "small", "sparse", "sparse")


def random_case(seed, theme=None, favourite=None):
    """The themes take turns, unless one is named. `favourite` names a pattern."""
    g = started(seed, THEMES[theme] if theme else ROUND[seed % len(ROUND)], favourite)
    while not g.nodes:
        g.grow(g.between(5, g.theme.most_nodes))
    made = [t for node in g.nodes for t in node.outputs]
    read = {t for node in g.nodes for t in node.reads()}
    outputs = [t for t in made if t in g.pool and t not in read] or made[-1:]
    outputs += [t for t in g.exposed if t in made]
    outputs += [g.pick(*made) for _ in range(g.pick(0, 0, 0, 1, 2, 4))]
    runs = [_run(g, sizes) for sizes in _sequence_of_sizes(g)]
    first = g.between(0, len(_SETTINGS) - 1)
    return Case(g.nodes, outputs, runs, (_SETTINGS * 2)[first : first + 2]).pruned()


def started(seed, theme, favourite=None):
    """A generator whose pool has one or two images, or sequences."""
    g = Generator(seed, theme, favourite)
    if g.chance(theme.image_share):
        channels = g.pick(*theme.channels)
        g.pool += [g.feed("n", "h", "w", g.usually(channels, *theme.channels, p=0.6)) for _ in range(g.pick(1, 1, 2))]
    else:
        features = g.pick(*theme.features)
        g.pool += [g.feed("n", length, features) for length in g.pick("t", "t", "st", "tt")]
    return g


def _run(g, sizes):
    kind = g.pick(*_KINDS_OF_DATA)
    return {x: g.data(x, sizes, kind) for x in g.forms}


def _sequence_of_sizes(g):
    """Mostly small steps, since those reuse templates; and jumps, ones, zeros, equal sizes and returns."""
    ranges = dict(zip(NAMES, (g.theme.batches, g.theme.sides, g.theme.sides, LENGTHS, LENGTHS), strict=True))
    used = "".join(str(entry) for form in g.forms.values() for entry in form)
    names = [name for name in NAMES if name in used and name not in g.fixed] or ["n"]
    history = [g.pick(*g.samples)]
    while len(history) < g.theme.runs:
        sizes, name = {name: history[-1][name] or 2 for name in NAMES}, g.pick(*names)
        match "all" if g.theme.redraws_all else g.pick(*_MOVES):
            case "all":
                sizes |= {name: g.pick(*ranges[name]) for name in names}
            case "step":
                sizes[name] = max(1, sizes[name] + g.pick(-2, -1, 1, 1, 2, 4))
            case "draw":
                sizes[name] = g.usually(g.pick(*ranges[name]), 0)
            case "back":
                sizes = g.pick(*history)
            case "equal":
                sizes |= dict.fromkeys(names, g.pick(2, 3, 4, 8))
            case "ones":
                sizes |= dict.fromkeys(names, 1)
        history.append(sizes | {f"{name}?": 1 for name in names if g.chance(0.15)})
    return history
