# shellcheck shell=bash
# Building for ARM and running under qemu. Sourced from the top of the checkout, on x86-64 Debian.
. scripts/lib/system.sh

CROSS_PACKAGES=(
    qemu-user mmdebstrap debian-archive-keyring
    gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
    gcc-arm-linux-gnueabi libc6-dev-armel-cross
)
need_packages "${CROSS_PACKAGES[@]}"

declare -A TRIPLET=([aarch64]=aarch64-linux-gnu [armv7l]=arm-linux-gnueabihf)
declare -A DEBIAN_ARCHITECTURE=([aarch64]=arm64 [armv7l]=armhf)

# build_core OUTPUT PROGRAM.c COMPILER [FLAG...]: links a program with the learners, compiled as
# the package compiles them but with warnings as errors.
build_core() {
    local output=$1 program=$2 compiler=$3 flags
    shift 3
    read -ra flags <csrc/flags.txt
    "$compiler" "${flags[@]}" -Wall -Wextra -Werror -Icsrc "$@" csrc/*.c "$program" -lm -o "$output"
}

# arm_root MACHINE: prints the folder of an unpacked Debian 12 with Python 3.11, fetching it once.
arm_root() {
    local root=$PWD/.cache/root-$1 packages=python3,libpython3-dev,libstdc++6
    # NumPy and cffi publish no 32-bit wheels.
    [ "$1" = aarch64 ] || packages+=,python3-numpy,python3-cffi-backend
    mkdir -p .cache
    (
        flock 9
        [ ! -d "$root" ] || exit 0
        rm -rf "$root.new"
        mmdebstrap --quiet --variant=extract --arch="${DEBIAN_ARCHITECTURE[$1]}" \
            --include="$packages" bookworm "$root.new" && mv "$root.new" "$root"
    ) 9>"$root.lock" >&2 || fail "could not fetch Debian for $1"
    echo "$root"
}
