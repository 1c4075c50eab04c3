"""Build the C core. Without a compiler the install still succeeds, and dotms runs on NumPy."""

from pathlib import Path

from setuptools import Extension, setup

CORE = Path("interpreter/dotms/_core")
LIMITED_API = [("Py_LIMITED_API", "0x030B0000")]  # One build serves Python 3.11 and later.
# No fast-math and no -march: each isa_*.c names its own target, and the choice among them is made at run time.
FLAGS = ["-std=gnu11", "-O2", "-g0", "-pthread", "-fvisibility=hidden"]
FLAGS += ["-ffp-contract=fast", "-fno-math-errno", "-fno-strict-aliasing"]


def extension(name: str, sources: list[Path]) -> Extension:
    return Extension(
        f"dotms._core.{name}",
        sorted(map(str, sources)),
        depends=sorted(map(str, [*CORE.rglob("*.h"), CORE / "steps.def"])),
        define_macros=LIMITED_API,
        extra_compile_args=FLAGS,
        extra_link_args=["-pthread"],
        libraries=["m"],
        py_limited_api=True,
        optional=True,
    )


setup(
    ext_modules=[
        extension("engine", [source for source in CORE.glob("*.c") if source.stem != "entropy"]),
        extension("entropy", [CORE / "entropy.c"]),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
