from pathlib import Path

import numpy as np


def test_the_halves_give_the_models_answer(dotms):
    assert "2 nodes" in dotms("extract", "digits.ms", "--to", "pooling", "-o", "first.ms").stdout
    second = dotms.json("extract", "digits.ms", "--from", "pooling", "-o", "second.ms")
    assert (second["nodes"], second["inputs"][0]["shape"]) == (3, ["batch", 4, 4, 16])
    sample = dict(np.load("digits.npz"))
    np.save("middle.npy", dotms.arrays("first.ms", "-i", "digits.npz")["pooling"])
    answers = dotms.arrays("second.ms", "-i", "middle.npy")["probabilities"]
    np.testing.assert_allclose(answers, sample["probabilities"], atol=1e-5)


def test_mistakes_write_nothing(dotms):
    before = Path("digits.ms").read_bytes()
    assert "did you mean 'pooling'" in dotms.error("extract", "digits.ms", "--to", "poling", "-o", "part.ms")
    assert "another name" in dotms.error("extract", "digits.ms", "--to", "pooling", "-o", "digits.ms")
    assert (Path("part.ms").exists(), Path("digits.ms").read_bytes()) == (False, before)
