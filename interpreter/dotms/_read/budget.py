"""Bound the memory that a file's constants can claim."""

from dotms._errors import LimitError

DEFAULT_MAX_MEMORY = 8 * 2**30


class Budget:
    """Counts what decoding allocates beyond the file itself. Nothing is given back, so it bounds the time too."""

    def __init__(self, max_memory: int) -> None:
        self._limit, self._spent = max_memory, 0

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > self._limit:
            raise LimitError(f"decoding the constants needs {self._spent:,} bytes, and max_memory is {self._limit:,}")
