from collections import Counter

import numpy as np
import pytest

from graphs import campaign
from graphs.cases import random_case, started
from graphs.codes import I32
from graphs.themes import PATTERNS, ROUND, THEMES


def test_the_backends_agree_on_a_graph_of_each_theme(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # For the worker.
    results = list(campaign.run(map(ROUND.index, THEMES.values())))
    assert not "\n".join(f"seed {result.seed}: {result.fault}" for result in results if result.fault)
    assert sum((result.tally for result in results), Counter())["runs compared"] > 20 * len(THEMES)


@pytest.mark.parametrize("seed", range(3))
def test_the_backends_agree_in_float16(seed):
    result = campaign.trial(seed, "mixed", precision="float16")
    assert result.fault is None
    assert result.tally["runs compared"]


def test_a_seed_always_gives_the_same_case():
    first, again, other = (random_case(seed, "indexing") for seed in (1, 1, 2))
    assert first.model() == again.model() != other.model()
    np.testing.assert_equal(*([list(run.values()) for run in case.runs] for case in (first, again)))


@pytest.mark.parametrize("name", PATTERNS)
def test_every_pattern_is_used_and_fits_somewhere(name):
    """One that dotms always refused would be dropped without a word."""

    def fits(seed):
        g = started(seed, THEMES["mixed"])
        g.counters += [g.feed(dtype=I32)] * (seed % 2)  # As in a loop.
        return g.attempt(PATTERNS[name].add, g.pool[-1])

    assert any(PATTERNS[name].weight_in(theme) for theme in ROUND)
    assert any(map(fits, range(40)))
