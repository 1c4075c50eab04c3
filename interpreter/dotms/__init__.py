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
    from dotms._builder import Builder
    from dotms._convert.api import Converted, convert
    from dotms._parts import Node, Tensor
    from dotms._tools.bench import Timings, bench
    from dotms._tools.check import Findings, TensorValues, check
    from dotms._tools.diff.agreement import Agreement, CaseAgreement, OutputAgreement, agreement
    from dotms._tools.diff.api import diff
    from dotms._tools.diff.report import Diff, LayerDiff
    from dotms._tools.dot import to_dot
    from dotms._tools.dump import DumpedTensor, dump
    from dotms._tools.explain import explain
    from dotms._tools.inspect import Inspection, OperatorUse, inspect
    from dotms._tools.lint.api import Lint, LintFinding, lint
    from dotms._tools.official.accuracy import Accuracy, OutputAccuracy
    from dotms._tools.official.benchmark import BenchmarkResult, NodeTotal, benchmark
    from dotms._tools.profile import Profile, ProfileRow
    from dotms._tools.upgrade import Upgraded, upgrade
else:
    _TOOLS = {
        "_builder": ["Builder"],
        "_convert.api": ["Converted", "convert"],
        "_parts": ["Node", "Tensor"],
        "_tools.official.accuracy": ["Accuracy", "OutputAccuracy"],
        "_tools.bench": ["Timings", "bench"],
        "_tools.official.benchmark": ["BenchmarkResult", "NodeTotal", "benchmark"],
        "_tools.check": ["Findings", "TensorValues", "check"],
        "_tools.diff.agreement": ["Agreement", "CaseAgreement", "OutputAgreement", "agreement"],
        "_tools.diff.api": ["diff"],
        "_tools.diff.report": ["Diff", "LayerDiff"],
        "_tools.dot": ["to_dot"],
        "_tools.dump": ["DumpedTensor", "dump"],
        "_tools.explain": ["explain"],
        "_tools.inspect": ["Inspection", "OperatorUse", "inspect"],
        "_tools.lint.api": ["Lint", "LintFinding", "lint"],
        "_tools.profile": ["Profile", "ProfileRow"],
        "_tools.upgrade": ["Upgraded", "upgrade"],
    }

    def __getattr__(name):
        for module, names in _TOOLS.items():
            if name in names:
                return getattr(importlib.import_module(f"dotms.{module}"), name)
        raise AttributeError(f"module 'dotms' has no attribute {name!r}")


__all__ = [
    "Accuracy",
    "Agreement",
    "BenchmarkResult",
    "Builder",
    "CaseAgreement",
    "Converted",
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
    "Lint",
    "LintFinding",
    "Model",
    "Node",
    "NodeShapes",
    "NodeTotal",
    "OperatorUse",
    "OutputAccuracy",
    "OutputAgreement",
    "Outputs",
    "Profile",
    "ProfileRow",
    "Quantization",
    "Shapes",
    "Tensor",
    "TensorInfo",
    "TensorValues",
    "Timings",
    "UnsupportedError",
    "Upgraded",
    "agreement",
    "bench",
    "benchmark",
    "check",
    "convert",
    "diff",
    "dump",
    "explain",
    "inspect",
    "instruction_set",
    "lint",
    "load",
    "to_dot",
    "upgrade",
]
