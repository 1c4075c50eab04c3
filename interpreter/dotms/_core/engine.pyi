from typing import Any

from numpy.typing import NDArray

INSTRUCTION_SETS: tuple[tuple[str, int, int, bool, int], ...]
"""Those of this processor, slowest first: name, lanes, vectors in the widest tile, whether it sums four products of
bytes at once, and what must then be added to each input."""

L2_BYTES: int
"""For each core; 0 if unknown."""

DECLARATIONS: str
"""steps.def, one declaration per line."""

def make_pool(threads: int, /) -> object: ...
def address(array: NDArray[Any], /) -> int: ...
def run(pool: object, isa: int, program: bytes, seconds_left: float, totals: int, /, *buffers: NDArray[Any]) -> int:
    """Run a linked program on the arena and the other buffers.

    Returns its exit number; or 0 if time ran out, or -1 if a kernel met a fault in its data.
    `totals` is 0, or the address of a float64 array [steps, 2] to which each step adds its seconds and its calls.
    """
