"""Operators that exchange data among devices. A model that has one loads, but cannot run."""

from typing import NoReturn

from dotms._errors import UnsupportedError
from dotms._ops.registry import Source, populates


@populates("current", "AllGather")
@populates("current", "ReduceScatter")
def _refuse(source: Source) -> NoReturn:
    raise UnsupportedError("it exchanges data among several devices, and dotms runs on one")
