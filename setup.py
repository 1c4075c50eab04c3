"""Build the C core: with GCC or Clang, or else with Zig. If that fails the install still succeeds, and runs on NumPy.

DOTMS_PLATFORM=TAG builds the wheel of another platform, and DOTMS_PLATFORM=none builds no core.
"""

import os
import runpy
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

CORE = Path("interpreter/dotms/_core")
ZIG = runpy.run_path("interpreter/zig_build.py")
PLATFORM = os.environ.get("DOTMS_PLATFORM")
IS_ABI3 = ZIG["IS_ABI3"]
# No fast-math and no -march: each isa_*.c names its own target, and the choice among them is made at run time.
FLAGS = ["-std=gnu11", "-O2", "-g0", "-fvisibility=hidden", "-ffp-contract=fast", "-fno-math-errno"]
FLAGS += ["-fno-strict-aliasing", *(["-DPy_LIMITED_API=0x030B0000"] if IS_ABI3 else [])]


def has_gnu_compiler() -> bool:
    if sys.platform == "win32":  # MSVC has no vector extensions, and MinGW's GCC misaligns vectors on the stack.
        return False
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    try:
        return not subprocess.run([*compiler, "--version"], capture_output=True).returncode
    except OSError:
        return False


def zig_target() -> str | None:
    if PLATFORM in (None, "none"):
        return None if PLATFORM or has_gnu_compiler() else ZIG["own_target"]()
    if PLATFORM not in ZIG["TARGETS"]:
        sys.exit(f"DOTMS_PLATFORM is {PLATFORM!r}; it must be none or one of {', '.join(ZIG['TARGETS'])}")
    if not IS_ABI3:
        sys.exit(f"DOTMS_PLATFORM={PLATFORM} builds an abi3 wheel, which free-threaded Python cannot do")
    return ZIG["TARGETS"][PLATFORM]


TARGET = zig_target()


class BuildWithZig(build_ext):
    def get_ext_filename(self, name: str) -> str:
        if not PLATFORM:
            return super().get_ext_filename(name)
        return os.path.join(*name.split(".")) + (".pyd" if "windows" in TARGET else ".abi3.so")

    def build_extension(self, ext: Extension) -> None:
        try:
            ZIG["build"](TARGET, ext.sources, FLAGS, Path(self.get_ext_fullpath(ext.name)), Path(self.build_temp))
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError(error) from None


def extension(name: str, sources: list[Path]) -> Extension:
    return Extension(
        f"dotms._core.{name}",
        sorted(source.as_posix() for source in sources),
        depends=sorted(path.as_posix() for path in [*CORE.rglob("*.h"), CORE / "steps.def"]),
        extra_compile_args=[*FLAGS, "-pthread", "-fno-lto"],  # With the -flto of conda, it all compiles twice.
        extra_link_args=["-pthread"],
        libraries=["m"],
        py_limited_api=IS_ABI3,
        optional=not PLATFORM,
    )


extensions = [
    extension("engine", [source for source in CORE.glob("*.c") if source.stem != "entropy"]),
    extension("entropy", [CORE / "entropy.c"]),
]
options = {"bdist_wheel": {"py_limited_api": "cp311"} if IS_ABI3 else {}}
if PLATFORM:
    options["build"] = {"build_base": f"build/{PLATFORM}"}
    options["bdist_wheel"] |= {"plat_name": PLATFORM} if TARGET else {}
setup(
    ext_modules=[] if PLATFORM == "none" else extensions,
    cmdclass={"build_ext": BuildWithZig} if TARGET else {},
    setup_requires=[ZIG["REQUIREMENT"]] if TARGET else [],
    options=options,
)
