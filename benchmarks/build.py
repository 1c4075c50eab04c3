"""Make the peers' environments and the networks, keeping whatever is already there."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGES = {
    "official": ["mindspore-lite==2.0.0", "numpy"],
    "peers": ["torch==2.13.0", "transformers==5.27.1", "onnx", "onnxruntime", "openvino", "ai-edge-litert"],
    "tensorflow": ["tensorflow-cpu"],
}
NETWORKS = (
    "keyword_spotting",
    "mobilenet_v2",
    "mobilenet_v2_int8",
    "mobilenet_v3",
    "efficientnet_b0",
    "resnet50",
    "convnext_tiny",
    "yolo_nano",
    "unet",
    "dinov2_small",
    "lstm",
    "whisper_tiny_encoder",
    "minilm",
    "distilbert_short",
    "regnet_y",
    "ssd",
    "keras_gru",
    "text_detector",
    "text_recognizer",
    "speech_synthesis",
    "decoder",
)
FROM_KERAS = ("mobilenet_v2_int8", "keras_gru")
CONVERSION_TRIES = 3  # The official package crashes now and then.


def python_of(root: Path, environment: str) -> Path:
    return root / environment / "bin" / "python"


def build_environment(root: Path, name: str) -> Path:
    """Returns its Python."""
    folder, python = root / name, python_of(root, name)
    if not (folder / ".ready").exists():
        print(f"installing {', '.join(PACKAGES[name])}", file=sys.stderr)
        if name == "official":  # The only mindspore-lite wheel on PyPI is for Python 3.7.
            call("micromamba", "create", "-q", "-y", "-p", folder, "-c", "conda-forge", "python=3.7", "pip")
        else:
            call(sys.executable, "-m", "venv", folder)
        call(python, "-m", "pip", "install", "-q", *PACKAGES[name])
        call(python, "-m", "pip", "uninstall", "-q", "-y", "openvino-telemetry")
        (folder / ".ready").touch()
    return python


def build_network(root: Path, name: str) -> None:
    folder = root / "networks" / name
    if (folder / "case.json").exists():
        return
    print(f"building {name}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "source.npz").exists():
        environment, script = ("tensorflow", "export_tflite.py") if name in FROM_KERAS else ("peers", "export_onnx.py")
        call(build_environment(root, environment), "-W", "ignore", HERE / "networks" / script, folder)
    for _ in range(CONVERSION_TRIES):
        command = [build_environment(root, "official"), HERE / "convert.py", folder]
        conversion = subprocess.run(command, capture_output=True, text=True)
        if (folder / "case.json").exists():
            return
    sys.exit(f"{conversion.stderr}\nthe official converter failed on {name}")


def call(*command: str | Path) -> None:
    """Shows the command's output only if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\nfailed: {' '.join(map(str, command))}")
