"""Compile the C core with Zig, which is Clang with the C library of every platform, for this machine or another."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

REQUIREMENT = "ziglang~=0.17.1"
IS_ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")  # One build then serves Python 3.11 and later.

TARGETS = {  # By the wheel's platform tag.
    "win_amd64": "x86_64-windows-gnu",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
    "macosx_10_15_x86_64": "x86_64-macos.10.15",
    "manylinux_2_17_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux_2_17_aarch64": "aarch64-linux-gnu.2.17",
    "musllinux_1_2_x86_64": "x86_64-linux-musl",
    "musllinux_1_2_aarch64": "aarch64-linux-musl",
}

# Python's headers are the same everywhere but for pyconfig.h, and the stable ABI needs only this much of that.
# It serves this machine too: Debian's pyconfig.h includes one in /usr/include, where Zig does not look.
_ANY_PYCONFIG = """
#include <stdio.h>
#include <sys/types.h>
#include <wchar.h>
#define HAVE_ERRNO_H 1
#define HAVE_SSIZE_T 1
#define HAVE_WCHAR_H 1
#define SIZEOF_INT 4
#define SIZEOF_LONG __SIZEOF_LONG__
#define SIZEOF_LONG_LONG 8
#define SIZEOF_SIZE_T 8
#define SIZEOF_VOID_P 8
#define SIZEOF_WCHAR_T __SIZEOF_WCHAR_T__
#ifdef _WIN32
#define HAVE_DECLSPEC_DLL 1
#define MS_WINDOWS 1
#define NT_THREADS 1
#define Py_ENABLE_SHARED 1
#else
#define HAVE_PTHREAD_H 1
#endif
"""


def own_target() -> str | None:
    """That of the running Python, if it is one of `TARGETS` and Zig runs here."""
    platform = sysconfig.get_platform()
    if sys.maxsize < 2**32:
        return None
    if sys.platform == "win32":
        return TARGETS.get(platform.replace("-", "_"))
    processor = os.uname().machine
    if sys.platform == "darwin" and int(os.uname().release.split(".")[0]) >= 22:  # Zig needs macOS 13.
        return TARGETS["macosx_11_0_arm64" if processor == "arm64" else "macosx_10_15_x86_64"]
    if sys.platform != "linux":
        return None
    family = "musllinux_1_2" if "musl" in sysconfig.get_config_var("HOST_GNU_TYPE") else "manylinux_2_17"
    return TARGETS.get(f"{family}_{processor}")


def build(target: str, sources: Sequence[str], flags: Sequence[str], output: Path, scratch: Path) -> None:
    """Raises `CalledProcessError` if it fails."""
    scratch.mkdir(parents=True, exist_ok=True)
    headers = Path(sysconfig.get_path("include"))
    if IS_ABI3:
        headers = Path(shutil.copytree(headers, scratch / "include", dirs_exist_ok=True))
        (headers / "pyconfig.h").write_text(_ANY_PYCONFIG, "ascii")
    elif "windows" in target:  # Its pyconfig.h leaves these to the compiler's options.
        flags = [*flags, "-DPy_GIL_DISABLED=1", "-DMS_WIN64="]
    if "windows" in target:
        linking = [_import_library(headers, scratch)]
    else:
        linking = ["-undefined", "dynamic_lookup"] if "macos" in target else ["-lm"]
    built = scratch / output.name  # The linker leaves other files beside it.
    options = ["-target", target, *flags, "-DNDEBUG", "-fPIC", "-fwrapv", "-shared", "-s", f"-I{headers}"]
    _zig("cc", *options, *sources, *linking, "-o", built)
    output.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(built, output)


def _import_library(headers: Path, scratch: Path) -> Path:
    """What tells the linker that Python's functions are in its DLL."""
    text = "".join(path.read_text("latin-1") for path in headers.rglob("*.h"))
    names = sorted(set(re.findall(r"\b_?Py\w+", text, re.ASCII)))
    major, minor = sys.version_info[:2]
    library = "python3" if IS_ABI3 else f"python{major}{minor}t"
    (scratch / "python.def").write_text("\n".join([f"LIBRARY {library}.dll", "EXPORTS", *names, ""]), "ascii")
    _zig("dlltool", "-m", "i386:x86-64", "-d", scratch / "python.def", "-l", scratch / "python.lib")
    return scratch / "python.lib"


def _zig(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "ziglang", *arguments], check=True)
