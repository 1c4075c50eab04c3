"""An install that found no C compiler."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
sys.modules["dotms._core.engine"] = sys.modules["dotms._core.entropy"] = None
import dotms, numpy as np

for _ in range(2):
    net = dotms.Interpreter(sys.argv[1])
print(net.backend, round(float(net.run([np.zeros((1, 8, 8, 1), np.float32)])[0].sum()), 4))
try:
    dotms.Interpreter(sys.argv[1], backend="native")
except dotms.UnsupportedError as error:
    print(error)
"""


def test_auto_falls_back_with_one_warning_and_native_refuses():
    model = Path(__file__).parents[2] / "models" / "digits.ms"
    done = subprocess.run([sys.executable, "-c", SCRIPT, model], capture_output=True, text=True, check=True)
    result, refusal = done.stdout.splitlines()
    assert result == "numpy 1.0"  # Probabilities.
    assert "without its C core" in refusal
    assert done.stderr.count("RuntimeWarning") == 1
