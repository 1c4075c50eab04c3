"""Count what a run holds between segments: in its frames, and in the lists and closures that they refer to."""

from collections.abc import Iterable, Sequence

import numpy as np

from dotms._dtypes import Array
from dotms._errors import LimitError
from dotms._run_state import Frame
from dotms._tensor_list import VALUE_BYTES, TensorList, footprint
from dotms._values import Closure, Value


def room_after(needed: int, frames: Iterable[Frame], inputs: Sequence[Value], limit: int, place: str) -> int:
    """What is left of the limit once `place` has taken what it needs. The model's inputs and constants are free."""
    pending = [value for frame in frames for tensor, value in frame.items() if tensor.value is None]
    seen, held = {id(_owner(value)) for value in inputs if isinstance(value, np.ndarray)}, 0
    while pending:
        value = pending.pop()
        if isinstance(value, np.ndarray):
            value = _owner(value)
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Closure):
            held += VALUE_BYTES + 8 * len(value.arguments)
            pending += value.arguments
        elif isinstance(value, TensorList):
            held += value.nbytes
        elif value.flags.writeable:
            held += footprint(value)
    if held + needed > limit:
        raise LimitError(f"{place} needs {needed:,} bytes beside {held:,} in use, and max_memory is {limit:,}")
    return limit - held - needed


def _owner(array: Array) -> Array:
    """A view keeps all of its base alive."""
    return array.base if isinstance(array.base, np.ndarray) else array
