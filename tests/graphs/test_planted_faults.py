"""The harness finds what it is meant to find, and excuses only rounding."""

import os
from collections import Counter

import numpy as np
import pytest

import dotms
from graphs import campaign
from graphs.codes import BOOL
from graphs.compare import first_fault
from graphs.generator import Generator
from graphs.graph import Case
from graphs.minimise import minimised
from graphs.themes import THEMES


def case_of(build):
    g = Generator(0, THEMES["large"])
    y = build(g, g.feed("n", 8))
    runs = [{x: g.data(x, {"n": batch}) for x in g.forms} for batch in (2, 3, 4)]
    return Case(g.nodes, [y], runs, ((1, "baseline"), (2, "avx2")))


def layers(g, x):
    return g.Neg(g.Erf(g.MatMulFusion(g.Abs(x), g.normal(8, 8) / 8)))


@pytest.fixture
def plant(monkeypatch):
    """`plant(spoil)` makes the native backend return `spoil(interpreter, first input, output)`."""

    def planted(spoil):
        class Faulty(dotms.Interpreter):
            def run(self, inputs):
                results = super().run(inputs)
                return [spoil(self, inputs[0], *results)] if self.backend == "native" else results

        monkeypatch.setattr(dotms, "Interpreter", Faulty)

    return planted


def refuse(*_):
    raise dotms.UnsupportedError("planted")


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("value", lambda net, x, y: y * 1.001),
        ("value", lambda net, x, y: np.where(y == y.max(), np.nan, y)),
        ("value", lambda net, x, y: y + (net.threads > 1)),
        ("shape", lambda net, x, y: vars(net).setdefault("stale", y)),
        ("shape", lambda net, x, y: y.astype(np.float64)),
        ("input", lambda net, x, y: x.fill(0) or y),
        ("leak", lambda net, x, y: y + 0 * x[0, 0]),
        ("refusal", refuse),
        ("exception", lambda net, x, y: y[99]),
    ],
)
def test_a_planted_fault_is_found(plant, kind, spoil):
    case = case_of(layers)
    assert first_fault(case, Counter()) is None
    plant(spoil)
    assert first_fault(case, Counter()).kind == kind


def test_an_error_is_excused_where_rounding_could_make_it(plant):
    case, tally = case_of(lambda g, x: g.SubFusion(g.AddFusion(x, 1e4), 1e4)), Counter()
    plant(lambda net, x, y: y + 0.01)
    assert first_fault(case, tally) is None
    assert tally["excused by rounding"]


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: g.Floor(g.exact_like(x)),
        lambda g, x: g.Softmax(g.Where(g.LogicalNot(g.feed_like(x, BOOL)), x, -1e9), axis=[-1]),
    ],
)
def test_jumps_and_masks_excuse_nothing(plant, build):
    plant(lambda net, x, y: y + 0.01)
    assert first_fault(case_of(build), Counter()).kind == "value"


def test_a_failing_case_is_cut_down_to_the_node_at_fault(plant):
    case = case_of(layers)
    plant(lambda net, x, y: y + any(node.op == "Erf" for node in net.model.infer_shapes()))
    case, _ = minimised(case, first_fault(case, Counter()))
    assert ([node.op for node in case.nodes], len(case.runs), len(case.settings)) == (["Erf"], 1, 1)


def crash_on_one(seed):
    return os._exit(9) if seed == 1 else campaign.Result(seed)


def test_a_crash_is_one_fault():
    results = campaign.run(range(3), trial=crash_on_one)
    assert [result.fault for result in results] == [None, "crash: the process ended", None]
