"""What all native plans of one Interpreter share: the instruction set, threads, prepared weights and arenas."""

import math
import os
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from dotms._core import engine
from dotms._errors import InputError, LimitError
from dotms._ir.dtypes import Array
from dotms._ir.tracing import at_least, greater, lesser, select, specialize, traced_call
from dotms._ir.weights import Weight

_T = TypeVar("_T")

ALIGNMENT = 64
_ISA_ORDER = ("baseline", "dotprod", "avx2", "avx2vnni", "avx512", "avx512vnni")
_SMALLEST_TASK = 4000  # Cycles. Less is not worth handing to another core.
_TASKS_PER_THREAD = 4
_JOINING_COST = 1000  # Cycles that each thread adds to a step, since it takes its turn at shared cache lines.
_LARGE_L2 = 2**20
_HUGE_PAGE = 2**21


class Machine:
    def __init__(self, threads: int, max_memory: int) -> None:
        self.isa = choose_instruction_set()
        self.isa_name, self.lanes, self.most_vectors, *quads = engine.INSTRUCTION_SETS[self.isa]
        self.has_quads, self.quad_offset = quads
        self.usual_vectors = 4 if self.most_vectors == 4 else 2  # The width of panel that runs fastest.
        self.cache_scale = 2 if engine.L2_BYTES >= _LARGE_L2 else 1
        self.threads, self.max_memory = threads, max_memory
        self.pool = engine.make_pool(threads)
        self.idle_arenas: list[Array] = []  # One per run that has ever overlapped another.
        self._derived: dict[Hashable, Any] = {}
        self._slabs: list[Array] = []  # Popped while in use, so that two threads never cut the same one.
        self._weight_bytes = 0

    def team(self, cycles: float) -> int:
        """How many threads finish this much work soonest. Its time is about cycles / n + n * _JOINING_COST."""
        if self.threads <= 2:
            return self.threads
        return lesser(self.threads, math.floor(traced_call(math.pow, greater(cycles / _JOINING_COST, 4), 0.5)))

    def task_count(self, cycles: float) -> int:
        """Into how many tasks to cut this much work. Each task gets a thread, while there are any."""
        if self.threads == 1:
            return 1
        team = self.team(cycles)
        most = select(at_least(team, self.threads), self.threads * _TASKS_PER_THREAD, team)
        count = lesser(math.floor(cycles / _SMALLEST_TASK), most)
        return greater(count - count % team, greater(lesser(count, team), 1))

    def split(self, items: int, cycles_each: float, multiple: int = 1) -> tuple[int, int]:
        """The number of tasks for some items, and the items in each."""
        size = round_up(divide_up(items, self.task_count(items * cycles_each)), multiple)
        return divide_up(items, size), size

    def derived(self, key: tuple[Hashable, ...], make: Callable[[], _T]) -> _T:
        """What `make` computes from lasting constants, once for all plans. The graph bounds the number of keys."""
        if (key := specialize(key)) not in self._derived:
            with np.errstate(all="ignore"):  # Weights may overflow, as they would in a run.
                self._derived.setdefault(key, make())
        made: _T = self._derived[key]
        return made

    def count_weights(self, nbytes: int) -> None:
        self.check_memory(self._weight_bytes + nbytes, "its prepared weights need")
        self._weight_bytes += nbytes

    def expand(self, weight: Weight, *, is_kept: bool) -> None:
        """Count the array of a weight that a kernel reads as it is."""

        def keep() -> Array:
            self.count_weights(weight.nbytes)
            return weight.array()

        if is_kept and not weight.is_plain:
            self.derived(("expanded", weight), keep)
        elif not weight.is_plain:
            self.check_memory(weight.nbytes, "its expanded weight needs")

    def allocate_weights(self, nbytes: int) -> Array:
        """Aligned memory. Weights lie in running order in slabs large enough for huge pages."""
        self.count_weights(nbytes)
        try:
            slab = self._slabs.pop()
        except IndexError:
            slab = np.empty(0, np.uint8)
        if len(slab) < nbytes:
            slab = _aligned(max(nbytes, min(4 * self._weight_bytes, 16 * _HUGE_PAGE)))
        self._slabs.append(slab[round_up(nbytes, ALIGNMENT) :])
        return slab[:nbytes]

    def take_arena(self, nbytes: int) -> Array:
        """An arena that no other run is using. Put it back in `idle_arenas`."""
        try:
            if len(arena := self.idle_arenas.pop()) >= nbytes + ALIGNMENT:
                return arena
            # Growing inputs would otherwise fault in every page again on each run. Untouched pages cost nothing.
            nbytes = max(nbytes, min(2 * len(arena), self.max_memory))
        except IndexError:
            pass
        return _aligned(nbytes + ALIGNMENT)

    def check_memory(self, nbytes: int, need: str) -> None:
        if nbytes > self.max_memory:
            raise LimitError(f"{need} {nbytes:,} bytes, and max_memory is {self.max_memory:,}")


class Scratch:
    """Lays out the parts of a kernel's scratch."""

    def __init__(self) -> None:
        self.nbytes = 0

    def take(self, nbytes: int) -> int:
        """Returns where the part starts."""
        start, self.nbytes = self.nbytes, self.nbytes + round_up(nbytes, ALIGNMENT)
        return start


def divide_up(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return -(-a // b) * b


def even_piece(total: int, largest: float, multiple: int = 1) -> int:
    """The size of equal pieces of `total` that are about `largest` at most."""
    return round_up(divide_up(total, math.ceil(total / greater(largest, 1))), multiple)


def _aligned(nbytes: int) -> Array:
    """What rivals L2 in size gets whole huge pages: small ones lie scattered, and crowd some of the cache's sets."""
    unit = _HUGE_PAGE if nbytes >= _HUGE_PAGE // 4 else ALIGNMENT
    memory = np.empty(round_up(nbytes, unit) + unit, np.uint8)  # NumPy asks for huge pages from 4 MiB up.
    return memory[-engine.address(memory) % unit :][:nbytes]


def instruction_set_name() -> str:
    return engine.INSTRUCTION_SETS[choose_instruction_set()][0]


def choose_instruction_set() -> int:
    highest = os.environ.get("DOTMS_ISA", "").lower() or _ISA_ORDER[-1]
    if highest not in _ISA_ORDER:
        raise InputError(f"DOTMS_ISA is {highest!r}; it must be one of {', '.join(_ISA_ORDER)}")
    allowed = _ISA_ORDER[: _ISA_ORDER.index(highest) + 1]
    return max(index for index, (name, *_) in enumerate(engine.INSTRUCTION_SETS) if name in allowed)
