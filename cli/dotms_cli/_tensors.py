"""Describe tensors, in text and in JSON."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

import dotms
from dotms_cli._terminal import Column, print_table

Array: TypeAlias = npt.NDArray[Any]


def dtype_name(dtype: np.dtype[Any] | None) -> str | None:
    return None if dtype is None else "string" if dtype.kind == "O" else dtype.name


def shape_text(shape: Iterable[int | str | None] | None) -> str:
    return "[...]" if shape is None else f"[{', '.join(map(_dim_text, shape))}]"


def type_text(tensor: dotms.TensorInfo | Array) -> str:
    """Such as `float32[batch, 10]`, or `list(3) of int32[?, 2]`."""
    elements = f"{dtype_name(tensor.dtype) or '?'}{shape_text(tensor.shape)}"
    if isinstance(tensor, np.ndarray) or tensor.kind == "tensor":
        return elements
    return f"list({_dim_text(tensor.length)}) of {elements}" if tensor.kind == "list" else tensor.kind


def quantization_text(tensor: dotms.TensorInfo) -> str:
    if tensor.quantization is None:
        return ""
    scale, zero_point = tensor.quantization.scale, tensor.quantization.zero_point
    channels = f" ({np.size(scale)} channels)" if np.size(scale) > 1 else ""
    return f"scale {_span(scale)}, zero point {_span(zero_point)}{channels}"


def tensor_json(tensor: dotms.TensorInfo) -> dict[str, object]:
    """Name, dtype and shape, and whatever else applies."""
    fields: dict[str, object] = {"name": tensor.name, "dtype": dtype_name(tensor.dtype), "shape": tensor.shape}
    if tensor.kind != "tensor":
        fields["kind"] = tensor.kind
    if tensor.kind == "list":
        fields["length"] = tensor.length
    if tensor.layout:
        fields["layout"] = tensor.layout
    if tensor.quantization is not None:
        fields["quantization"] = {"scale": tensor.quantization.scale, "zero_point": tensor.quantization.zero_point}
    return fields


def print_tensors(title: str, tensors: Iterable[dotms.TensorInfo]) -> None:
    print_table(
        [Column(title), Column("type", "cyan"), Column("layout"), Column("quantization")],
        ((t.name or "(unnamed)", type_text(t), t.layout or "", quantization_text(t)) for t in tensors),
    )


def _dim_text(dim: int | str | None) -> str:
    return "?" if dim is None else str(dim)


def _span(values: npt.ArrayLike) -> str:
    low, high = np.min(values), np.max(values)
    return f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}"
