"""All that the library's Python does differently on Linux, macOS and Windows."""

import ctypes
import errno
import math
import mmap
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_WINDOWS_FORBIDS = re.compile(r'[<>:"|?*]')
_WINDOWS_DEVICE = re.compile(r"^((?:CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(?:COM|LPT)[0-9¹²³]) *)\.", re.IGNORECASE)


def usable_cores(root: Path = Path("/")) -> int:
    """Those that the process may run on, or fewer if a container's quota cannot keep them busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_cpu_quotas(root)])


def _cpu_quotas(root: Path) -> Iterator[int]:
    """In cores, of the process's cgroup and its ancestors. A container may see its own group as the topmost."""
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes())
    except OSError:
        return
    for controllers, path in re.findall(r"^\d+:([^:]*):/(.*)$", memberships, re.MULTILINE):
        if not controllers:  # Version 2.
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        for group in (PurePosixPath(path), *PurePosixPath(path).parents):
            with suppress(OSError, ValueError):  # The group is not visible, or its quota is "max".
                quota, period = map(int, b" ".join((root / mount / group / f).read_bytes() for f in files).split())
                if quota > 0 and period > 0:
                    yield math.ceil(quota / period)


def plain_reason(error: Exception) -> str:
    """Why a file could not be used, without its name."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    if sys.platform == "win32" and isinstance(error, PermissionError):
        # So Windows refuses to open or replace a folder. Listing one that is really closed sets `winerror`.
        path = error.filename2 or (error.winerror is None and error.filename)
        if path and os.path.isdir(path):
            return os.strerror(errno.EISDIR)
    return error.strerror


def file_stem(name: str) -> str:
    """A name from a model as the start of a file's name. What only Windows forbids is escaped there as in a URL."""
    stem = re.sub(r"[/\\\x00-\x1f]", ".", name)
    if sys.platform == "win32":
        stem = _WINDOWS_DEVICE.sub(r"\1%2E", _WINDOWS_FORBIDS.sub(lambda found: f"%{ord(found[0]):X}", stem))
    return stem


def file_identity(name: str) -> str:
    """Equal for names that are one file on the system's usual disks."""
    return name.upper() if sys.platform in ("win32", "darwin") else name


if sys.platform == "win32":
    _kernel = ctypes.WinDLL("kernel32")
    _MEM_RESET, _PAGE_READWRITE = 0x80000, 4

    class _MemoryCounters(ctypes.Structure):
        _fields_ = (("header", ctypes.c_uint32 * 2), ("peak", ctypes.c_size_t), ("others", ctypes.c_size_t * 7))

    def peak_memory() -> int:
        counters, this_process = _MemoryCounters(), ctypes.c_void_p(-1)
        _kernel.K32GetProcessMemoryInfo(this_process, ctypes.byref(counters), ctypes.sizeof(counters))
        return int(counters.peak)

    def private_pages(size: int) -> mmap.mmap:
        return mmap.mmap(-1, size)  # Copy-on-write would be charged twice, and its pages could not be reset.

    def prefer_huge_pages(pages: mmap.mmap, *, is_wanted: bool) -> None:
        """Windows keeps them for privileged programs."""

    def _discard(pages: mmap.mmap, start: int, length: int) -> None:
        span = ctypes.byref(ctypes.c_char.from_buffer(pages, start)), ctypes.c_size_t(length)
        _kernel.VirtualAlloc(*span, _MEM_RESET, _PAGE_READWRITE)  # Their contents need not be kept.
        _kernel.VirtualUnlock(*span)  # Pages that are not locked leave the working set.

else:

    def peak_memory() -> int:
        """The most bytes that the process has had resident."""
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    def private_pages(size: int) -> mmap.mmap:
        """Memory that `give_back` can return piece by piece."""
        return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)

    def prefer_huge_pages(pages: mmap.mmap, *, is_wanted: bool) -> None:
        if sys.platform == "linux":
            with suppress(OSError):
                pages.madvise(mmap.MADV_HUGEPAGE if is_wanted else mmap.MADV_NOHUGEPAGE)

    def _discard(pages: mmap.mmap, start: int, length: int) -> None:
        with suppress(OSError):  # On macOS, MADV_DONTNEED frees nothing.
            pages.madvise(getattr(mmap, "MADV_FREE_REUSABLE", mmap.MADV_DONTNEED), start, length)


def give_back(pages: mmap.mmap, start: int, stop: int) -> None:
    """The whole pages in a range that nothing will read again. Only memory use depends on whether that succeeds."""
    start, stop = start + -start % mmap.PAGESIZE, stop - stop % mmap.PAGESIZE
    if start < stop:
        _discard(pages, start, stop - start)
