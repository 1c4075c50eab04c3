#!/usr/bin/env bash
# Cross-compile the C core for ARM64 and test it under QEMU. Needs Debian 12 or later, and installs the cross compiler
# and QEMU if they are missing; everything else goes into a temporary folder.
#
#   tests/arm64.sh                    runs tests/native
#   tests/arm64.sh ARGUMENT...        runs the ARM64 Python with these arguments, in a copy of the project
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
sysroot=$work/sysroot

install_tools() {
    local packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user) as_root=()
    dpkg -s "${packages[@]}" &>/dev/null && return
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" apt-get -qq install --no-install-recommends "${packages[@]}"
}

# With a state of its own, apt resolves ARM64 packages without touching the system's.
unpack_python() {
    mkdir -p "$work"/apt/{lists,archives}/partial
    touch "$work/apt/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg -x "$package" "$sysroot"; done
    [[ -e $sysroot/lib ]] || ln -s usr/lib "$sysroot/lib"
}

install_wheels() {
    local version
    version=$(readlink "$sysroot/usr/bin/python3")
    "${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --no-compile --target "$work/wheels" \
        --only-binary :all: --python-version "${version#python}" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 click flatbuffers numpy pytest setuptools
}

# Tests start Python through sys.executable, so that must name something that this machine can run.
write_launcher() {
    cat >"$sysroot/usr/bin/python" <<END
#!/bin/sh
exec qemu-aarch64 -cpu cortex-a72 -L "$sysroot" -0 "\$0" "$sysroot/usr/bin/python3" "\$@"
END
    chmod +x "$sysroot/usr/bin/python"
}

install_tools
unpack_python
install_wheels
write_launcher

mkdir "$work/project"
tar -C "$project" --exclude='*.so' -c cli interpreter models schema tests pyproject.toml README.md setup.py |
    tar -C "$work/project" -x
cd "$work/project"
export PYTHONPATH=$work/wheels:$PWD/interpreter:$PWD/cli:$PWD/schema
unset PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX
python=$sysroot/usr/bin/python

CPPFLAGS="-Werror -idirafter $sysroot/usr/include" "$python" setup.py --quiet build_ext --inplace
"$python" -c 'import dotms._core.engine, dotms._core.entropy' # The build itself succeeds even if they do not compile.

(($#)) || set -- -m pytest -q tests/native
"$python" "$@"
