"""Helpers that tests share."""

from support.builder import Builder
from support.checks import BACKENDS, Fed, assert_same, run_op

__all__ = ["BACKENDS", "Builder", "Fed", "assert_same", "run_op"]
