"""Release 1.5's TensorArray operators. They have no kernels: `prepare` joins each read to its write."""

from dotms._ops.base import Operator
from dotms._ops.registry import operator


@operator()
class TensorArray(Operator):
    """`size` gives a handle."""


@operator()
class TensorArrayWrite(Operator):
    """`handle, index, value, flow`. Its output only orders the graph."""


@operator()
class TensorArrayRead(Operator):
    """`handle, index, flow` gives the value that was last written there."""
