"""Remake the files in models/: tiny networks of our own, as the official converter (release 2.0.0) writes them.

NAME.npz holds inputs x0, x1, ... and the outputs y0, y1, ... that the source model gave in its own runtime.
The three tools do not install together, so each has its own Python.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onnx", required=True, metavar="PYTHON", help="has onnx and onnxruntime")
    parser.add_argument("--tensorflow", required=True, metavar="PYTHON", help="has tensorflow")
    parser.add_argument("--converter", required=True, metavar="PYTHON", help="has mindspore-lite")
    pythons = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([pythons.onnx, HERE / "export_onnx.py", folder], check=True)
        subprocess.run([pythons.tensorflow, HERE / "export_tensorflow.py", folder], check=True)
        for source in sorted(path for path in Path(folder).iterdir() if path.suffix != ".npz"):
            subprocess.run([pythons.converter, HERE / "convert.py", source], check=True)
            for made in map(source.with_suffix, (".ms", ".npz")):
                shutil.copyfile(made, HERE / "models" / made.name)


if __name__ == "__main__":
    main()
