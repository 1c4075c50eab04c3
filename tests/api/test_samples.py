"""The committed sample models do what models/README.md says."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import dotms
from dotms_cli.main import cli
from support import BACKENDS, assert_same

MODELS = Path(__file__).parents[2] / "models"

pytestmark = pytest.mark.parametrize("backend", BACKENDS)


def arrays(name):
    with np.load(MODELS / name) as saved:
        return dict(saved)


def test_digits_agree_with_the_trainer_and_the_labels(backend):
    held_out = arrays("digits.npz")
    (probabilities,) = dotms.Interpreter(MODELS / "digits.ms", backend=backend).run([held_out["image"]])
    assert_same(probabilities, held_out["probabilities"], rtol=1e-4)
    assert np.mean(probabilities.argmax(axis=1) == held_out["label"]) >= 0.9


def test_the_demo_sees_a_seven(backend):
    arguments = ["run", str(MODELS / "digits.ms"), "-i", str(MODELS / "seven.png"), "--top", "3", "--backend", backend]
    digit, score, *_ = CliRunner().invoke(cli, arguments).stdout.splitlines()[2].split()
    assert digit == "7"
    assert float(score) > 0.9


def test_xor(backend):
    model = (MODELS / "xor_v0.ms").read_bytes()
    assert model[4:8] == b"MSL1"
    (xor,) = dotms.Interpreter(model, backend=backend).run([np.load(MODELS / "xor_bits.npy")])
    assert_same(xor, [[0.0], [1.0], [1.0], [0.0]])


@pytest.mark.parametrize(("replace", "middle"), [(True, [30, 40]), (False, [3, 4])])
def test_replace_row(backend, replace, middle):
    inputs = arrays("replace_row.npz") | {"replace": [replace]}
    (table,) = dotms.Interpreter(MODELS / "replace_row.ms", backend=backend).run(inputs)
    assert_same(table, np.float32([[1, 2], middle, [5, 6]]))


def test_the_finder_frames_and_reads_each_digit_of_the_page(backend, tmp_path):
    held_out = arrays("digits.npz")
    arguments = [MODELS / "digit_finder.ms", "-i", MODELS / "page.png", "-o", tmp_path / "found.png"]
    result = CliRunner().invoke(cli, ["run", *map(str, arguments), "--json", "--backend", backend])
    boxes = [
        (found["class"], *map(round, found["pixels"].values())) for found in json.loads(result.stdout)["detections"]
    ]
    boxes.sort(key=lambda box: (box[2] > 100, box[1]))  # In reading order.
    assert [box[0] for box in boxes] == held_out["label"][:10].tolist()
    with Image.open(MODELS / "page.png") as page:
        framed = [np.asarray(page.crop(box[1:]))[::12, ::12] for box in boxes]
    assert_same(np.stack(framed), np.uint8(np.rint(255 * held_out["image"][:10, ..., 0])))
