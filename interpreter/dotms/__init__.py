"""Load, explain and run MindSpore Lite `.ms` models."""

import importlib
from typing import TYPE_CHECKING

from dotms._errors import Error, InputError, InvalidModelError, LimitError, UnsupportedError
from dotms._interpreter import Interpreter, instruction_set
from dotms._ir.quantization import Quantization
from dotms._model import Model, load
from dotms._runtime.outputs import Outputs
from dotms._shapes import NodeShapes, Shapes, TensorInfo

__version__ = "0.1.0"  # A literal, so that the build can read it without importing NumPy.

# The tools are imported on first use, so that a program that only runs models does not wait for them.
if TYPE_CHECKING:
    from dotms._tools.bench import Timings, bench
    from dotms._tools.check import Findings, TensorValues, check
    from dotms._tools.diff.api import diff
    from dotms._tools.diff.report import Diff, LayerDiff
    from dotms._tools.dot import to_dot
    from dotms._tools.dump import DumpedTensor, dump
    from dotms._tools.explain import explain
    from dotms._tools.inspect import Inspection, OperatorUse, inspect
    from dotms._tools.official.accuracy import Accuracy, OutputAccuracy
    from dotms._tools.official.benchmark import BenchmarkResult, NodeTotal, benchmark
    from dotms._tools.profile import Profile, ProfileRow
    from dotms._tools.upgrade import Upgraded, upgrade
else:
    _TOOLS = {
        "official.accuracy": ["Accuracy", "OutputAccuracy"],
        "bench": ["Timings", "bench"],
        "official.benchmark": ["BenchmarkResult", "NodeTotal", "benchmark"],
        "check": ["Findings", "TensorValues", "check"],
        "diff.api": ["diff"],
        "diff.report": ["Diff", "LayerDiff"],
        "dot": ["to_dot"],
        "dump": ["DumpedTensor", "dump"],
        "explain": ["explain"],
        "inspect": ["Inspection", "OperatorUse", "inspect"],
        "profile": ["Profile", "ProfileRow"],
        "upgrade": ["Upgraded", "upgrade"],
    }

    def __getattr__(name):
        for module, names in _TOOLS.items():
            if name in names:
                return getattr(importlib.import_module(f"dotms._tools.{module}"), name)
        raise AttributeError(f"module 'dotms' has no attribute {name!r}")


__all__ = [
    "Accuracy",
    "BenchmarkResult",
    "Diff",
    "DumpedTensor",
    "Error",
    "Findings",
    "InputError",
    "Inspection",
    "Interpreter",
    "InvalidModelError",
    "LayerDiff",
    "LimitError",
    "Model",
    "NodeShapes",
    "NodeTotal",
    "OperatorUse",
    "OutputAccuracy",
    "Outputs",
    "Profile",
    "ProfileRow",
    "Quantization",
    "Shapes",
    "TensorInfo",
    "TensorValues",
    "Timings",
    "UnsupportedError",
    "Upgraded",
    "bench",
    "benchmark",
    "check",
    "diff",
    "dump",
    "explain",
    "inspect",
    "instruction_set",
    "load",
    "to_dot",
    "upgrade",
]
