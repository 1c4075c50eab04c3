"""Load, explain and run MindSpore Lite `.ms` models."""

from dotms._errors import Error, InputError, InvalidModelError, LimitError, UnsupportedError
from dotms._interpreter import Interpreter
from dotms._model import Model, load
from dotms._outputs import Outputs
from dotms._quantization import Quantization
from dotms._shapes import NodeShapes, Shapes, TensorInfo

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
    "load",
]
