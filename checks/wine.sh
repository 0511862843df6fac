#!/usr/bin/env bash
# Usage: wine.sh VERSION ARGUMENT...
# Runs Windows' own Python of that version under Wine, in a copy of the project.
# The user's name, and so the project's and the temporary folder's, is not ASCII. The project's has a space too.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1
shift
export LC_ALL=C.UTF-8 USER=José WINEDEBUG=-all WINEPREFIX="$PWD/.envs/wine$version"
# Wine then fetches neither Mono nor Gecko, Microsoft's runtimes come before its own, and a crash opens no debugger.
export WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase,msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait=n,b;winedbg.exe="
export WINEPATH='C:\Python;C:\Python\Library\bin'
python="$WINEPREFIX/drive_c/Python"
project="$WINEPREFIX/drive_c/users/José/my projects/yoloconv"

if ! command -v wine > /dev/null; then
    if [ "$(id -u)" != 0 ]; then
        echo "error: Wine is not installed. On Debian, run: sudo apt-get install --no-install-recommends wine wine64" >&2
        exit 2
    fi
    apt-get update --quiet
    apt-get install --quiet --yes --no-install-recommends wine wine64
fi

# Started apart from our pipes, or whoever reads those would wait for them.
mkdir -p "$WINEPREFIX"
trap 'wineserver -k' EXIT
wineserver -p < /dev/null > /dev/null 2>&1
wineboot < /dev/null > /dev/null 2>&1

if [ ! -e "$python/ready" ]; then
    winecfg -v win10 < /dev/null > /dev/null 2>&1
    "${CONDA:-micromamba}" create --quiet --yes --prefix "$python" --platform win-64 --channel conda-forge "python=$version"
    # Wine 8 has neither of these, and Python does without them.
    rm -f "$python/DLLs/_wmi.pyd"
    sed -i 's/hasattr(_winapi, "CopyFile2")/False/' "$python/Lib/shutil.py"
    # As Microsoft's Visual C++ installer would. With Wine's own, TensorFlow crashes after ONNX Runtime.
    cp "$python"/msvcp140*.dll "$WINEPREFIX/drive_c/windows/system32"
    touch "$python/ready"
fi

mkdir -p "$project"
find "$project" -mindepth 1 -maxdepth 1 ! -name .venv -exec rm -r {} +
git ls-files -z --cached --others --exclude-standard | tar --create --null --ignore-failed-read --files-from - | tar --extract --directory "$project"
YOLOCONV_TEST_DATA="Z:$(realpath --canonicalize-missing "${YOLOCONV_TEST_DATA:-../shared}")"
export YOLOCONV_TEST_DATA
cd "$project"
# Wine needs a pipe for each of the three streams.
true | wine 'C:\Python\python.exe' "$@" 2>&1 | cat
