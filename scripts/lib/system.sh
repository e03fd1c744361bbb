# shellcheck shell=sh
# Sourced by the other scripts.

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the Debian packages that are missing.
need_packages() {
    missing=
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    command -v apt-get >/dev/null || fail "install your system's equivalent of:$missing"
    [ "$(id -u)" = 0 ] || command -v sudo >/dev/null ||
        fail "as root, run: apt-get install$missing"
    echo "Installing$missing" >&2
    as_root apt-get -qq update >&2
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
        install -y --no-install-recommends $missing >/dev/null
}

python_says() {
    "$interpreter" -c "import os, sys, sysconfig; sys.exit(not ($1))" 2>/dev/null
}

# Installs what the interpreter $1 lacks to make an environment and build edge_ht in it.
need_python_build_tools() {
    interpreter=$1
    command -v "$interpreter" >/dev/null || need_packages python3
    python_says 'sys.version_info >= (3, 10)' ||
        fail "$interpreter is not Python 3.10 or later: set PYTHON (see docs/boards.md)"
    set --
    echo '#include <stdio.h>' | "${CC:-gcc}" -E - >/dev/null 2>&1 || set -- gcc libc6-dev
    python_says '__import__("ensurepip")' || set -- "$@" python3-venv
    python_says 'os.path.exists(sysconfig.get_path("include") + "/Python.h")' ||
        set -- "$@" python3-dev
    if [ "$(dpkg --print-architecture 2>/dev/null)" = armhf ]; then
        set -- "$@" libffi-dev libopenblas0 # for building cffi, and for piwheels' NumPy
    fi
    need_packages "$@"
}
