import sys

import pytest

from mutation import campaign
from mutation.mutants import Mutant, mutant
from mutation.trial import try_mutant

needs_cap = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps the address space")


def test_the_corpus_is_sound(tmp_path):
    (families,) = campaign.prepare(tmp_path, harvest=False)
    for (specimen,) in families:
        unchanged = Mutant(specimen.name, specimen.data, specimen.inputs, threads=1, instruction_set="")
        assert try_mutant(unchanged, tmp_path / "model.ms") == "ran", specimen.name


def test_a_seed_always_gives_the_same_mutant(tmp_path):
    corpus = campaign.prepare(tmp_path, harvest=False)
    first, again = ([mutant(corpus, seed).data for seed in range(20)] for _ in range(2))
    assert first == again
    assert len(set(first)) > 15


def test_damaged_models_give_a_result_or_an_error(tmp_path):
    campaign.prepare(tmp_path, harvest=False)
    results = list(campaign.run(tmp_path, range(250)))
    assert [result for result in results if result.outcome == "fault"] == []
    assert {result.outcome for result in results} == {"refused", "loaded", "ran"}


@pytest.mark.parametrize(
    ("sabotage", "report"),
    [
        ("os._exit(9)", "ended with status 9"),
        ("warnings.warn('stray')", "UserWarning: stray"),
        pytest.param("np.ones(2**31, np.uint8)", "got past max_memory", marks=needs_cap),
        ("results = [x + 1 if planner.backend.specializes else x for x in results]", "the backends differ"),
    ],
)
def test_a_planted_fault_is_found(tmp_path, sabotage, report):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, warnings, numpy as np, dotms._runtime.runner as runner\n"
        "def execute(planner, *rest, sound=runner.execute):\n"
        f"    results = sound(planner, *rest); {sabotage}; return results\n"
        "runner.execute = execute\n"
    )
    campaign.prepare(tmp_path, harvest=False)
    results = campaign.run(tmp_path, range(6), variables={"PYTHONPATH": str(tmp_path)})
    assert any(result.outcome == "fault" and report in result.detail for result in results)
