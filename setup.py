"""Build the C core. Without a compiler the install still succeeds, and dotms runs on NumPy."""

from pathlib import Path

from setuptools import Extension, setup

CORE = Path("interpreter/dotms/_core")
LIMITED_API = [("Py_LIMITED_API", "0x030B0000")]  # One build serves Python 3.11 and later.


def extension(name: str, sources: list[Path]) -> Extension:
    return Extension(
        f"dotms._core.{name}",
        sorted(map(str, sources)),
        depends=sorted(map(str, CORE.rglob("*.h"))),
        define_macros=LIMITED_API,
        extra_compile_args=["-std=gnu11", "-O2", "-g0", "-fvisibility=hidden", "-ffp-contract=fast", "-pthread"],
        extra_link_args=["-pthread"],
        py_limited_api=True,
        optional=True,
    )


setup(
    ext_modules=[extension("entropy", [CORE / "entropy.c"])],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
