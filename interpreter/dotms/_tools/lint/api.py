"""Hold every node against the rules: first as inferred, then as it was in one run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dotms._errors import InputError
from dotms._interpreter import Interpreter
from dotms._ir.dims import Undetermined
from dotms._ir.dtypes import Array
from dotms._ir.facts import AnyFact, Opaque, fact_of
from dotms._ir.graph import Node
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._ir.tensor import Tensor
from dotms._ir.values import Value
from dotms._model import Model, file_graph, load
from dotms._ops.special import Unsupported
from dotms._read.file import ModelSource
from dotms._runtime.inputs import Inputs
from dotms._tools.lint.families import RULES
from dotms._tools.lint.rule import ANY_NODE, FILE, RELEASES, Effect, Rule
from dotms._tools.lint.site import Site, Wiring
from dotms._tools.observing import input_arrays, observe_all
from dotms._tools.survey import Survey, survey

NEWEST_RELEASE = RELEASES[-1]
_OLDEST_RELEASE = (1, 2, 0)  # The first with the current schema.
_MOST_TRIPS = 200  # A node in a loop is looked at this often.
_NO_NODE = Node("", Unsupported("", ""), (), ())


@dataclass(frozen=True, slots=True)
class LintFinding:
    """One rule that applies to one node."""

    node: str | None
    """None, like `op`, if it is about the whole file."""
    op: str | None
    rule: str
    """Its id in docs/differences.md."""
    effect: Effect
    """"refuses" also stands for a crash or a hang."""
    reason: str
    way_round: str
    releases: tuple[str, ...]
    """Those of the examined releases that it is taken to hold for."""
    processors: str
    """"x86-64", or "any" if nothing is known to tie it to a processor."""
    evidence: str


@dataclass(frozen=True, slots=True)
class Lint:
    """The result of `dotms.lint`. It iterates over its findings, and is false if there are none."""

    release: str
    """The examined release whose rules were used."""
    findings: tuple[LintFinding, ...]
    """In the order of the file's nodes."""
    observed: bool
    """Whether a run was watched, so that the rules about data had their say."""
    problem: str | None
    """Why dotms cannot run the model itself. The findings may then be incomplete."""

    def __iter__(self) -> Iterator[LintFinding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)


def lint(
    model: Model | ModelSource,
    inputs: Inputs | None = None,
    *,
    release: str = NEWEST_RELEASE,
    shapes: Mapping[str, Sequence[int]] | None = None,
    quantize: bool = False,
    max_memory: int = DEFAULT_MAX_MEMORY,
    timeout: float | None = None,
) -> Lint:
    """List the nodes that the official CPU runtime of a release would refuse or compute differently.

    With `inputs`, the model is also run once, for the rules that depend on data; `quantize`, `max_memory` and `timeout`
    are for that run. `shapes` replaces declared input shapes, by name. A release that was not examined gets the
    rules of the last one before it.
    """
    examined = _examined(release)
    model = model if isinstance(model, Model) else load(model, max_memory=max_memory)
    found = survey(model, shapes)
    linter = _Linter(model, found, examined)
    problem = str(found.error) if found.error else None
    if inputs is not None and problem is None:
        interpreter = Interpreter(model, backend="numpy", max_memory=max_memory, timeout=timeout)
        linter.watch(interpreter, input_arrays(interpreter, inputs, quantize=quantize))
    return Lint(examined, linter.findings(), inputs is not None and problem is None, problem)


def count_findings(model: Model, found: Survey) -> int:
    return len(_Linter(model, found, NEWEST_RELEASE).findings())


def _examined(release: str) -> str:
    if not isinstance(release, str) or not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){2}", release):
        raise InputError(f"the release must be three numbers, such as 2.0.0, not {release!r}")
    if _numbers(release) < _OLDEST_RELEASE:
        raise InputError(f"there are no rules for release {release}; the oldest is 1.2.0")
    return max((known for known in RELEASES if _numbers(known) <= _numbers(release)), default=RELEASES[0])


def _numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")))


class _Linter:
    def __init__(self, model: Model, found: Survey, release: str) -> None:
        self._wiring = Wiring(file_graph(model), release)
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in RULES:
            if rule.test and release in rule.releases:
                for subject in [rule.subject] if rule.subject in (ANY_NODE, FILE) else rule.subject.split():
                    self._rules[subject].append(rule)
        self._found: dict[Node, dict[str, LintFinding]] = defaultdict(dict)
        self._facts: dict[Tensor, AnyFact] = {tensor: fact for known in found.known for tensor, fact in known.items()}
        self._apply(self._rules[FILE], Site(self._wiring, _NO_NODE, self._facts.get))
        for node in self._wiring.graph.nodes:
            is_valid = any(not isinstance(self._facts.get(tensor, Opaque()), Opaque) for tensor in node.outputs)
            self._examine(Site(self._wiring, node, self._facts.get, is_valid))

    def watch(self, interpreter: Interpreter, arrays: list[Array]) -> None:
        wiring, latest = self._wiring, dict[Tensor, AnyFact]()
        trips, reads = Counter[Node](), Counter[Tensor]()

        def known(tensor: Tensor) -> AnyFact | None:
            return latest.get(tensor) or self._facts.get(tensor)

        def observe(tensor: Tensor, _: Node | None, value: Value) -> None:
            latest[tensor] = fact_of(value)
            node = wiring.writers.get(tensor)
            if node is None or tensor is not node.outputs[-1] or trips[node] >= _MOST_TRIPS:
                return
            trips[node] += 1
            self._examine(Site(wiring, node, known))
            reads.update(node.inputs)
            for operand in node.inputs if len(wiring.graph.subgraphs) == 1 else ():
                if reads[operand] == len(wiring.readers[operand]):
                    latest.pop(operand, None)

        observe_all(interpreter, arrays, observe)

    def findings(self) -> tuple[LintFinding, ...]:
        nodes = (_NO_NODE, *self._wiring.subgraph_of)
        return tuple(finding for node in nodes for finding in self._found.get(node, {}).values())

    def _examine(self, site: Site) -> None:
        self._apply([*self._rules[ANY_NODE], *self._rules.get(site.op, ())], site)

    def _apply(self, rules: Sequence[Rule], site: Site) -> None:
        found = self._found[site.node]
        with np.errstate(all="ignore"):
            for rule in rules:
                try:
                    answer = rule.id not in found and rule.test and rule.test(site)
                except Undetermined:
                    continue
                if answer:
                    found[rule.id] = LintFinding(
                        node=site.node.name or None,
                        op=site.op or None,
                        rule=rule.id,
                        effect=rule.effect,
                        reason=f"{rule.official} ({answer})" if isinstance(answer, str) else rule.official,
                        way_round=rule.way_round,
                        releases=rule.releases,
                        processors=rule.processors,
                        evidence=rule.evidence,
                    )
