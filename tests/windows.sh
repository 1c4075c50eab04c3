#!/usr/bin/env bash
# Test the Windows wheel under Wine. Needs Debian 12 on x86-64, micromamba and pip, and installs Wine if it is missing;
# everything else goes into a temporary folder.
#
#   tests/windows.sh [NETWORKS]    NETWORKS has folders with a model.ms and a run_0.npz of inputs in_0, in_1...
#                                  Each must take at most 15% longer than with the Linux build in .venv.
#
#   WHEEL=FILE            Tests this wheel instead of building one.
#   WINE_FOLDER=DIR       Keeps Windows Python there, for the next time and as DIR/python.
#   STAGES="tests speed"  Runs only some of: tests, conformance (if its cases are beside the project) and speed.
#   WINDOWS_PYTHON=3.13   The version of Python for a new folder (default: 3.11).
#   CODE_PAGE=936         Runs as on Chinese Windows (default: 1252, Western).
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
networks=${1:+$(realpath -e "$1")}
wheel=${WHEEL:+$(realpath -e "$WHEEL")}
stages=${STAGES:-tests conformance speed}
conformance=$project/../shared/conformance
version=${WINDOWS_PYTHON:-3.11}
dir=$(realpath -m "${WINE_FOLDER:-$(mktemp -d)}")
home=$dir/cpython
mkdir -p "$dir"
[[ ${WINE_FOLDER:-} ]] || trap '"$dir/stop" &>/dev/null || true; rm -rf "$dir"' EXIT

install_wine() {
    local packages=(wine wine64 locales) as_root=()
    dpkg -s "${packages[@]}" &>/dev/null && return
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${packages[@]}"
}

# micromamba puts pure-Python packages into lib/ and bin/, as on Linux. Windows cannot tell lib/ from Lib/.
install_python() {
    [[ -e $home/python.exe ]] && return
    micromamba create --quiet --yes --root-prefix "$dir/mamba" --prefix "$home" --platform win-64 \
        --channel conda-forge "python=$version" ucrt >/dev/null
    rm -rf "${home:?}"/{lib,bin} "$dir/mamba"
    # Python 3.12 brought two things that Wine 8 cannot run. The standard library can do without both.
    rm -f "$home/DLLs/_wmi.pyd"
    echo 'import _winapi; vars(_winapi).pop("CopyFile2", None)' >"$home/Lib/site-packages/wine.pth"
}

# pip judges requirements' markers by the system it runs on, so colorama, which only Windows needs, is named here.
# Newer cryptography needs bcryptprimitives.dll, which Wine 8 lacks.
install_wheels() {
    [[ -d $home/Lib/site-packages/onnxruntime ]] && return
    "${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --root-user-action ignore --no-compile \
        --upgrade --target "$home/Lib/site-packages" --only-binary :all: --platform win_amd64 \
        --python-version "$version" click colorama flatbuffers numpy pillow pip pytest \
        ai-edge-litert 'cryptography==42.0.0' 'dask[distributed]' onnx onnxruntime soundfile soxr
}

# Windows's time of day ticks 64 times a second. Wine's is finer, and Dask would wait for ever to read it twice alike.
coarsen_clock() {
    echo 'import functools, time; time.time = functools.partial(lambda fine: fine() * 64 // 1 / 64, time.time)' \
        >"$home/Lib/site-packages/clock.pth"
}

# Wine takes the ANSI code page from the locale.
make_locales() {
    mkdir -p "$dir/locales"
    for name in en_US zh_CN; do
        [[ -d $dir/locales/$name.UTF-8 ]] || localedef -i $name -f UTF-8 "$dir/locales/$name.UTF-8"
    done
}

# Wine 8's own ucrtbase lacks crealf, which NumPy calls, and its msvcp140 crashes when onnxruntime logs a warning.
# So Microsoft's, beside python.exe, come first.
write_launchers() {
    cat >"$dir/wine" <<'END'
#!/usr/bin/env bash
dir=$(dirname "$(readlink -f "$0")")
case ${CODE_PAGE:-1252} in
    1252) locale=en_US.UTF-8 ;;
    936) locale=zh_CN.UTF-8 ;;
    *) echo "CODE_PAGE must be 1252 or 936." >&2; exit 2 ;;
esac
export WINEPREFIX="$dir/prefix" WINEDEBUG="${WINEDEBUG:--all}"
export WINEPATH="Z:$dir/cpython;Z:$dir/cpython/Library/bin;Z:$dir/cpython/Scripts"
export WINEDLLOVERRIDES="ucrtbase,msvcp140=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe="
unset PYTHONUTF8 PYTHONIOENCODING PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX TMPDIR
run() { env LOCPATH="$dir/locales" LC_ALL=$locale /usr/lib/wine/wine64 "$@"; }

# Python stops with "Invalid handle" if a standard stream is a file that Linux opened, so pipes stand in for those.
# Wine's services start apart, or they would keep the pipes open.
set -o pipefail
/usr/lib/wine/wineserver -p10 </dev/null &>/dev/null && run cmd /c exit </dev/null &>/dev/null
[[ -f /dev/stdin ]] && exec < <(cat)
errors() { if [[ -f /dev/stderr ]]; then { run "$@" 2>&1 >&3 3>&- | cat >&2; } 3>&1; else run "$@"; fi; }
if [[ -f /dev/stdout ]]; then errors "$@" | cat; else errors "$@"; fi
END
    cat >"$dir/python" <<'END'
#!/bin/sh
dir=$(dirname "$(readlink -f "$0")")
exec "$dir/wine" "$dir/cpython/python.exe" "$@"
END
    cat >"$dir/stop" <<'END'
#!/bin/sh
export WINEPREFIX="$(dirname "$(readlink -f "$0")")/prefix"
/usr/lib/wine/wineserver -k
/usr/lib/wine/wineserver -w
END
    chmod +x "$dir"/{wine,python,stop}
}

make_prefix() {
    [[ -e $dir/prefix/system.reg ]] && return
    { "$dir/wine" wineboot --init && "$dir/wine" winecfg -v win10; } </dev/null &>"$dir/wineboot.log"
    WINEPREFIX=$dir/prefix /usr/lib/wine/wineserver -w
}

run_tests() {
    "$dir/python" -m pytest -q -rfEs -p no:cacheprovider
}

run_conformance() {
    [[ -d $conformance ]] || { echo "Skipped: there are no cases in $conformance."; return; }
    "$dir/python" "Z:$conformance/run.py" --backend native
}

run_speed() {
    [[ $networks ]] || { echo "Skipped: no folder of networks was given."; return; }
    [[ -x .venv/bin/dotms ]] || make .venv/installed-dev || return
    .venv/bin/python tests/windows_speed.py "$networks" "$dir/python"
}

install_wine
install_python
install_wheels
coarsen_clock
make_locales
write_launchers
make_prefix

cd "$project"
if [[ ! $wheel ]]; then
    make wheels PLATFORMS=win_amd64
    wheel=$(ls -t "$project"/dist/dotms-*-win_amd64.whl | head -1)
fi
unset PYTHONPATH
"$dir/python" -m pip install --quiet --no-index --no-deps --force-reinstall --no-warn-script-location "Z:$wheel"
"$dir/wine" dotms --version

failed=()
for stage in $stages; do
    echo "== $stage"
    "run_$stage" || failed+=("$stage")
done
((${#failed[@]} == 0)) || { echo "Failed: ${failed[*]}" >&2; exit 1; }
