"""Place buffers in one arena, knowing only their sizes and lifetimes.

Time runs forward. A buffer takes the tightest gap that fits it, or else the top; when it dies, its gap joins its
neighbours. So memory is reused while it is still in cache.
"""

import bisect
import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from dotms._ir.tracing import example, greater, is_traced


class Lifetime(NamedTuple):
    size: int
    first: int
    last: int


def place(buffers: Sequence[Lifetime]) -> tuple[list[int], int]:
    """Each buffer's offset, and the size of the arena."""
    if any(is_traced(buffer.size) for buffer in buffers):
        return _stack(buffers, place([buffer._replace(size=example(buffer.size)) for buffer in buffers])[0])
    births, deaths = defaultdict(list), defaultdict(list)
    for index, buffer in enumerate(buffers):
        births[buffer.first].append(index)
        deaths[buffer.last].append(index)
    space, offsets = _Space(), [0] * len(buffers)
    for time in sorted(births.keys() | deaths.keys()):
        for index in births[time]:
            offsets[index] = space.take(buffers[index].size)
        for index in deaths[time]:
            space.give_back(offsets[index], offsets[index] + buffers[index].size)
    return offsets, space.peak


def _stack(buffers: Sequence[Lifetime], order: Sequence[int]) -> tuple[list[int], int]:
    """Put each buffer on top of those that come before it in `order` and live with it. That holds for any sizes."""
    start = min(buffer.first for buffer in buffers)
    tops, offsets = [0] * (max(buffer.last for buffer in buffers) + 1 - start), [0] * len(buffers)
    for index in sorted(range(len(buffers)), key=order.__getitem__):
        size, first, last = buffers[index]
        life = slice(first - start, last + 1 - start)
        offsets[index] = highest(tops[life])
        tops[life] = [offsets[index] + size] * (last + 1 - first)
    return offsets, highest(tops)


def highest(tops: Sequence[int]) -> int:
    """`max` without guards. Equal traced sizes are one object, and are taken once."""
    return functools.reduce(greater, {id(top): top for top in tops}.values())


class _Space:
    def __init__(self) -> None:
        self.top = self.peak = 0
        self._gaps: list[tuple[int, int]] = []  # Size and start, sorted.
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, size: int) -> int:
        if (index := bisect.bisect_left(self._gaps, (size, 0))) == len(self._gaps):
            self.top += size
            self.peak = max(self.peak, self.top)
            return self.top - size
        room, start = self._gaps[index]
        self._remove(start)
        if room > size:
            self._add(start + size, start + room)
        return start

    def give_back(self, start: int, end: int) -> None:
        if end in self._end_of:
            end = self._remove(end)
        if start in self._start_of:
            self._remove(start := self._start_of[start])
        if end == self.top:
            self.top = start
        else:
            self._add(start, end)

    def _add(self, start: int, end: int) -> None:
        bisect.insort(self._gaps, (end - start, start))
        self._end_of[start], self._start_of[end] = end, start

    def _remove(self, start: int) -> int:
        end = self._end_of.pop(start)
        del self._start_of[end], self._gaps[bisect.bisect_left(self._gaps, (end - start, start))]
        return end
