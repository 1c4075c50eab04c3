"""The results of a run."""

from collections.abc import Iterator, Sequence
from typing import overload

from dotms._errors import InputError
from dotms._ir.dtypes import Array


class _NoSuchOutput(InputError, KeyError):
    __str__ = InputError.__str__


class Outputs(Sequence[Array]):
    """A sequence of fresh arrays that can also be indexed by name."""

    __slots__ = ("_arrays", "names")

    names: tuple[str, ...]
    """In the same order as the arrays."""

    def __init__(self, names: tuple[str, ...], arrays: list[Array]) -> None:
        self.names = names
        self._arrays = arrays

    @overload
    def __getitem__(self, key: int | str) -> Array: ...
    @overload
    def __getitem__(self, key: slice) -> Sequence[Array]: ...
    def __getitem__(self, key: int | str | slice) -> Array | Sequence[Array]:
        if not isinstance(key, str):
            return self._arrays[key]
        if key not in self.names:
            raise _NoSuchOutput(f"there is no output {key!r}; the outputs are {', '.join(map(repr, self.names))}")
        return self._arrays[self.names.index(key)]

    def __len__(self) -> int:
        return len(self._arrays)

    def __iter__(self) -> Iterator[Array]:
        return iter(self._arrays)

    def __contains__(self, item: object) -> bool:
        return item in self.names if isinstance(item, str) else any(item is array for array in self._arrays)

    def items(self) -> Iterator[tuple[str, Array]]:
        """Each name with its array, in order."""
        return zip(self.names, self._arrays, strict=True)

    def __repr__(self) -> str:
        return f"Outputs({', '.join(f'{name!r}: {x.dtype}{list(x.shape)}' for name, x in self.items())})"
