"""What a rule is, and the list of them all. `docs/differences.md` is generated from that list."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from dotms._tools.lint.site import Site

Effect: TypeAlias = Literal["refuses", "differs"]
Test: TypeAlias = Callable[[Site], object]

RELEASES = ("1.5.1", "2.0.0", "2.7.0")
"""Those that were run or read."""
ONLY_1_5, ONLY_2_0, ONLY_2_7 = RELEASES[:1], RELEASES[1:2], RELEASES[2:]
UP_TO_2_0, FROM_2_0 = RELEASES[:2], RELEASES[1:]

SEEN = "seen in 2.0.0 on x86-64"
READ = "read in the source of 2.7.0"
BOTH = f"{SEEN}, and {READ}"
READ_1_5 = "read in the source of 1.5.1"

ANY_PROCESSOR, X86 = "any", "x86-64"

ANY_NODE, FILE = "Any operator", "The file"


@dataclass(frozen=True, slots=True)
class Rule:
    family: str
    subject: str
    """Operators with spaces between, `ANY_NODE` or `FILE`. Without a test, any text."""
    official: str
    dotms: str
    releases: tuple[str, ...]
    evidence: str
    processors: str = ANY_PROCESSOR
    id: str = ""
    effect: Effect = "differs"
    way_round: str = ""
    test: Test | None = None
    """True if the rule applies. A string is also a detail, to add to the reason."""


class Family:
    """One table of the page."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.rules: list[Rule] = []
        self.refuses, self.differs = _Declarer(self, "refuses"), _Declarer(self, "differs")

    def note(
        self, subject: str, official: str, dotms: str, releases: tuple[str, ...] = RELEASES, evidence: str = READ
    ) -> None:
        """A difference that has no test: it is too small or too general, or dotms is the one that refuses."""
        self.rules.append(Rule(self.title, subject, official, dotms, releases, evidence))


@dataclass(frozen=True, slots=True)
class _Declarer:
    family: Family
    effect: Effect

    def __call__(
        self,
        subject: str,
        official: str,
        dotms: str,
        way_round: str,
        releases: tuple[str, ...] = RELEASES,
        evidence: str = SEEN,
        processors: str = ANY_PROCESSOR,
    ) -> Callable[[Test], Test]:
        """The function's name is the rule's id."""

        def declare(test: Test) -> Test:
            facts = (self.family.title, subject, official, dotms, releases, evidence, processors)
            self.family.rules.append(Rule(*facts, test.__name__.replace("_", "-"), self.effect, way_round, test))
            return test

        return declare
