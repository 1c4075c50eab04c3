from mutation import campaign
from mutation.mutants import Mutant, mutant
from mutation.trial import try_mutant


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
