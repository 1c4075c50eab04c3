"""The exceptions that dotms raises."""

from typing import Any


class Error(Exception):
    """Any failure of dotms."""

    partial: Any = None
    """When `Model.infer_shapes` fails: the `Shapes` that it inferred before the failing node."""


class InvalidModelError(Error):
    """The file is not a well-formed model, or one of its nodes breaks its operator's rules."""


class UnsupportedError(Error):
    """The model is well formed, but needs something that dotms cannot run."""


class InputError(Error):
    """The caller's arrays or arguments do not suit the model."""


class LimitError(Error):
    """The work would exceed a limit on memory, time or call depth."""


class DataFault(InputError):
    """An optimized kernel met data that it is not made for, such as an index out of range. The reference takes over."""
