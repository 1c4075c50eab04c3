"""What a tensor can hold while a model runs."""

from typing import NamedTuple, TypeAlias

from dotms._dtypes import Array
from dotms._tensor_list import TensorList


class Closure(NamedTuple):
    """A subgraph bound to its arguments."""

    subgraph: int
    arguments: tuple["Value", ...]


Value: TypeAlias = Array | TensorList | Closure
