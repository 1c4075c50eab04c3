#!/usr/bin/env bash
# Install the committed tree in every way that users do, and run the demo from outside the checkout.
# Usage: tests/packaging.sh [PYTHON...]      Each Python compiles the core twice, so this takes some minutes.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
[[ $# -gt 0 ]] || set -- python3
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1

git clone --quiet "$root" "$work/clone"
cp "$root"/models/{digits.ms,seven.png} "$work"
cd "$work"
"$1" -m venv tools
tools/bin/pip install --quiet build
tools/bin/python -m build --outdir dist clone >build.log 2>&1 || { cat build.log; exit 1; }
wheel=$(echo dist/*.whl)
echo "$wheel: $(wc -c <"$wheel") bytes"
[[ $(wc -c <"$wheel") -lt 3000000 ]]

mkdir no-compiler # A PATH with the system's programs, but for its compilers and linkers.
ln -s /usr/bin/* no-compiler
rm -f no-compiler/{*gcc*,*clang*,*++*,cc,c89*,c99*,as,ld,ld.*}
printf '#!/bin/sh\ntest "$1" = --version\n' >failing-cc
chmod +x failing-cc

check() { # PYTHON REQUIREMENT BACKEND [VARIABLE=VALUE...]
    "$1" -m venv --clear user
    env -u CC "${@:4}" user/bin/pip install --quiet "$2"
    [[ $(user/bin/pip freeze | sed 's/[ =].*//' | xargs) == "click dotms flatbuffers numpy" ]]
    [[ $(user/bin/dotms run digits.ms -i seven.png 2>&1 || true) == *"pip install"* ]]
    user/bin/pip install --quiet pillow
    [[ $(user/bin/dotms run digits.ms -i seven.png --top 1 2>/dev/null | awk 'END { print $1 }') == 7 ]]
    user/bin/python -W ignore - "$3" <<'PYTHON'
import importlib.resources, pathlib, sys
import dotms
assert (importlib.resources.files(dotms) / "py.typed").is_file()
assert dotms.Interpreter("digits.ms").backend == sys.argv[1]
cpuinfo = pathlib.Path("/proc/cpuinfo")
if sys.argv[1] == "native" and cpuinfo.exists() and "avx2" in cpuinfo.read_text().split():
    from dotms._core import engine
    assert "avx2" in [name for name, *_ in engine.INSTRUCTION_SETS]
PYTHON
    echo "ok: $("$1" --version), ${2##*/}, $3 ${*:4}"
}

check "$1" dist/*.tar.gz numpy DOTMS_PLATFORM=none
check "$1" dist/*.tar.gz numpy CC="'$work/failing-cc'"
check "$1" dist/*.tar.gz native PATH="$work/no-compiler" # With Zig, which must not stay installed.
for python in "$@"; do
    for requirement in "$wheel" dist/*.tar.gz "git+file://$work/clone"; do
        check "$python" "$requirement" native
    done
done
