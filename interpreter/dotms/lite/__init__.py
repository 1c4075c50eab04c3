"""The inference API of `mindspore_lite`, on dotms: `import dotms.lite as mslite`."""

from dotms._ir.tensor import Format
from dotms.lite._enums import DataType, ModelType
from dotms.lite.context import Context
from dotms.lite.model import Model, ModelParallelRunner
from dotms.lite.tensor import Tensor, TensorMeta

__version__ = "2.7.0"  # The official release whose API this follows, for scripts that ask.

__all__ = ["Context", "DataType", "Format", "Model", "ModelParallelRunner", "ModelType", "Tensor", "TensorMeta"]
