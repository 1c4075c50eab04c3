"""Build a copy of dotms whose C core runs under AddressSanitizer and UBSan. It needs GCC and pip."""

import os
import shutil
import subprocess
import sys

from mutation import PROJECT

_FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all -fno-wrapv"


def sanitized_environment(folder):
    """The variables under which Python imports the copy in `folder`, which is built unless it is already there."""
    site = folder / "site"
    if not site.exists():
        _build(folder / "source", site)
    if not any(site.glob("dotms/_core/engine*.so")):
        sys.exit(f"the C core in {site} did not compile under the sanitizers")
    runtime = subprocess.run(["gcc", "-print-file-name=libasan.so"], capture_output=True, text=True, check=True)
    return {
        "PYTHONPATH": str(site),
        "PYTHONMALLOC": "malloc",
        "LD_PRELOAD": runtime.stdout.strip(),
        # The sanitizer reserves terabytes of addresses, so its own caps stand in for the one on address space.
        "ASAN_OPTIONS": "detect_leaks=0:max_allocation_size_mb=1024:hard_rss_limit_mb=2048",
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }


def _build(source, site):
    for name in ("interpreter", "cli", "schema"):
        leftovers = shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__")
        shutil.copytree(PROJECT / name, source / name, ignore=leftovers, dirs_exist_ok=True)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, source)
    (source / "setup.py").write_text((PROJECT / "setup.py").read_text().replace('"-g0"', '"-g1"'))  # Line numbers.
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, source],
        env=os.environ | {"CC": "gcc", "CFLAGS": _FLAGS, "LDFLAGS": _FLAGS},
        check=True,
    )
