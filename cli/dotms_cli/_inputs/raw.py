"""Files with no header, which take their dtype and shape from the model."""

import math

import numpy as np

import dotms
from dotms_cli._files import decode_lines
from dotms_cli._inputs.shapes import check_size, expectation
from dotms_cli._tensors import Array
from dotms_cli._terminal import counted


def read_raw(content: bytes, tensor: dotms.TensorInfo, max_memory: int) -> Array:
    """Elements as `ndarray.tofile` writes them. For a string input, the whole file is one string."""
    assert tensor.dtype is not None
    if tensor.dtype == object:
        return np.array([content], object).reshape(_shape_holding(1, "string", 1, tensor, max_memory))
    shape = _shape_holding(len(content), "byte", tensor.dtype.itemsize, tensor, max_memory)
    elements = np.frombuffer(content, np.uint8) != 0 if tensor.dtype == bool else np.frombuffer(content, tensor.dtype)
    return elements.reshape(shape)


def read_text(content: bytes, tensor: dotms.TensorInfo, max_memory: int) -> Array:
    """One string a line."""
    if tensor.dtype != object:
        raise dotms.InputError(f"text suits only string inputs, and {expectation(tensor)}; use .npy or .bin")
    lines = decode_lines(content)
    return np.array(lines, object).reshape(_shape_holding(len(lines), "line", 1, tensor, max_memory))


def _shape_holding(amount: int, unit: str, per_element: int, tensor: dotms.TensorInfo, max_memory: int) -> list[int]:
    """The input's shape, with its one open size following from the amount of data."""
    dims = tensor.shape or ()
    fixed = [dim for dim in dims if isinstance(dim, int)]
    step, open_count = math.prod(fixed) * per_element, len(dims) - len(fixed)
    problem = f"it has {counted(amount, unit)}, but {expectation(tensor)}"
    if open_count > 1 or (open_count and not step):
        raise dotms.InputError(f"{problem}, whose sizes do not follow from that; give them with --shape")
    if open_count and amount % step:
        raise dotms.InputError(f"{problem}, which is a multiple of {counted(step, unit)}")
    if not open_count and amount != step:
        raise dotms.InputError(f"{problem}, which is {counted(step, unit)}; for another shape, use --shape")
    shape = [dim if isinstance(dim, int) else amount // step for dim in dims]
    check_size(tensor, shape, max_memory)
    return shape
