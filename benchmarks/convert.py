"""Convert an exported network to .ms with the official converter, and record the answer to expect of it.

Usage (Python 3.7): convert.py NETWORK_FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import engines
import mindspore_lite as lite
import numpy as np


def convert(folder: Path) -> None:
    source = engines.source_model(folder)
    is_onnx = source.suffix == ".onnx"
    converter = lite.Converter()
    converter.save_type, converter.optimize = lite.ModelType.MINDIR_LITE, "general"
    converter.convert(lite.FmkType.ONNX if is_onnx else lite.FmkType.TFLITE, str(source), str(folder / "model"))
    (folder / "model.ms").chmod(0o644)

    inputs, expected = engines.read_sample(folder / "source.npz")
    if is_onnx:
        inputs = engines.channels_last(inputs)
    if "int8" in folder.name:  # Integer runtimes round differently: allow twice the distance between two of them.
        tolerance = 2 * np.abs(engines.official(folder, 1, inputs)(inputs) - expected).max()
    else:
        tolerance = 3e-4 * np.abs(expected).max()
    named: Any = {f"in_{i}": x for i, x in enumerate(inputs)}
    np.savez(folder / "run_0.npz", out_0=expected, **named)
    (folder / "case.json").write_text(json.dumps({"rtol": 0, "atol": float(tolerance)}))


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
