"""The inference API of `mindspore_lite`, on dotms: `import dotms.lite as mslite`."""

from dotms._ir.tensor import Format
from dotms.lite._context import Context
from dotms.lite._enums import DataType, ModelType
from dotms.lite._model import Model, ModelParallelRunner
from dotms.lite._tensor import Tensor, TensorMeta

__all__ = ["Context", "DataType", "Format", "Model", "ModelParallelRunner", "ModelType", "Tensor", "TensorMeta"]
