"""Limits that several layers share."""

MAX_RANK = 32
DEFAULT_MAX_MEMORY = 8 * 2**30
