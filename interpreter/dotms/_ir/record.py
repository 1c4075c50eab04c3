"""A table of a file, as plain Python values."""

from typing import Any

_NONE: frozenset[str] = frozenset()


class Record:
    """One table, with its fields as attributes in snake_case (`kernelW` is `kernel_w`, `global` is `global_`).

    A vector of numbers is an array and a vector of tables a list; an absent one is read as empty.
    A tensor's `quant_params` are read as a structured array, and written from that or from a list.
    """

    __slots__ = ("absent", "fields", "table")

    def __init__(self, table: str, /, **fields: Any) -> None:
        self.table = table
        self.fields = fields
        self.absent: frozenset[str] = _NONE  # Of a primitive: the fields that took their default.

    def __getattr__(self, name: str) -> Any:
        try:
            return object.__getattribute__(self, "fields")[name]
        except KeyError:
            raise AttributeError(name) from None

    def __getstate__(self) -> tuple[str, dict[str, Any], list[str]]:
        """A set's order differs between processes, and `batch` knows a model by its pickle."""
        return self.table, self.fields, sorted(self.absent)

    def __setstate__(self, state: tuple[str, dict[str, Any], list[str]]) -> None:
        self.table, self.fields, self.absent = state[0], state[1], frozenset(state[2])

    def __repr__(self) -> str:
        return f"Record({self.table!r}, **{self.fields})"
