"""Load, explain and run MindSpore Lite `.ms` models."""

import importlib
from typing import TYPE_CHECKING

from dotms._errors import Error, InputError, InvalidModelError, LimitError, UnsupportedError
from dotms._interpreter import Interpreter
from dotms._model import Model, load
from dotms._outputs import Outputs
from dotms._quantization import Quantization
from dotms._shapes import NodeShapes, Shapes, TensorInfo

# The tools are imported on first use, so that a program that only runs models does not wait for them.
if TYPE_CHECKING:
    from dotms._tools.bench import bench
    from dotms._tools.benchmark import benchmark
    from dotms._tools.check import check
    from dotms._tools.diff import diff
    from dotms._tools.dot import to_dot
    from dotms._tools.dump import dump
    from dotms._tools.inspect import inspect
    from dotms._tools.upgrade import upgrade
else:
    _TOOLS = {"to_dot": "dot"} | {
        name: name for name in ("bench", "benchmark", "check", "diff", "dump", "inspect", "upgrade")
    }

    def __getattr__(name):
        if name not in _TOOLS:
            raise AttributeError(f"module 'dotms' has no attribute {name!r}")
        return getattr(importlib.import_module(f"dotms._tools.{_TOOLS[name]}"), name)


__all__ = [
    "Error",
    "InputError",
    "Interpreter",
    "InvalidModelError",
    "LimitError",
    "Model",
    "NodeShapes",
    "Outputs",
    "Quantization",
    "Shapes",
    "TensorInfo",
    "UnsupportedError",
    "bench",
    "benchmark",
    "check",
    "diff",
    "dump",
    "inspect",
    "load",
    "to_dot",
    "upgrade",
]
