"""Passes that keep the tensors between instructions in cache, or drop them."""

from collections.abc import Collection

from dotms._native.assembler import Assembler
from dotms._native.instructions import Instruction
from dotms._native.passes.concat_in_place import read_in_place
from dotms._native.passes.inverted_residual import fuse_bands
from dotms._native.views import Buffer


def optimize(asm: Assembler, kept: Collection[Buffer]) -> list[Instruction]:
    """The assembler's instructions, with fewer tensors between them. `kept` buffers are read from outside."""
    return fuse_bands(asm, read_in_place(asm, asm.finished(), kept), kept)
