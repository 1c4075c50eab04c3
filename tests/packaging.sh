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

check() { # PYTHON REQUIREMENT BACKEND
    "$1" -m venv --clear user
    user/bin/pip install --quiet "$2"
    [[ $(user/bin/pip freeze | sed 's/[ =].*//' | xargs) == "click dotms flatbuffers numpy" ]]
    [[ $(user/bin/dotms run digits.ms -i seven.png 2>&1 || true) == *"pip install"* ]]
    user/bin/pip install --quiet pillow
    [[ $(user/bin/dotms run digits.ms -i seven.png --top 1 2>/dev/null | awk 'END { print $1 }') == 7 ]]
    user/bin/python -W ignore - "$3" <<'PYTHON'
import importlib.resources, sys
import dotms
assert (importlib.resources.files(dotms) / "py.typed").is_file()
assert dotms.Interpreter("digits.ms").backend == sys.argv[1]
PYTHON
    echo "ok: $("$1" --version), ${2##*/}, $3"
}

DOTMS_PLATFORM=none check "$1" dist/*.tar.gz numpy
CC=/nonexistent check "$1" dist/*.tar.gz native # With Zig.
for python in "$@"; do
    for requirement in "$wheel" dist/*.tar.gz "git+file://$work/clone"; do
        check "$python" "$requirement" native
    done
done
