#!/bin/sh
# Installs this checkout as a systemd service, or upgrades the one that is there.
#
#   scripts/install.sh [office.toml ...]   copy each file to /etc/edge-ht; enable edge-ht@office
#   scripts/install.sh --uninstall         remove the program; keep configurations and state
#
# A first run with no file enables the host example. office.password is copied too, if it is there.
# A configuration that is already installed is never replaced.
# PYTHON names another interpreter; WHEEL, a wheel to install instead of compiling.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
. "$checkout/scripts/lib/system.sh"
home=/opt/edge-ht
configs=/etc/edge-ht
unit=/etc/systemd/system/edge-ht@.service
rules=/etc/udev/rules.d/60-edge-ht.rules
command=/usr/local/bin/edge-ht
python=${PYTHON:-python3}
umask 022

create_user() {
    getent passwd edge-ht >/dev/null ||
        useradd --system --user-group --no-create-home --home-dir /var/lib/edge-ht \
            --shell /usr/sbin/nologin edge-ht
    for group in i2c spi gpio; do # for plug-in sources; not every system has these
        if getent group $group >/dev/null; then usermod -a -G $group edge-ht; fi
    done
}

install_program() (
    if ! $home/bin/python -m pip --version >/dev/null 2>&1; then # new, or its Python is gone
        need_python_build_tools "$python"
        "$python" -m venv --clear $home
    fi
    # Built from a copy, so that root leaves no files in the checkout.
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    if [ -n "${WHEEL:-}" ]; then
        install -D -t "$work/dist" "$WHEEL"
    else
        tar -C "$checkout" --exclude='*.so' --exclude=__pycache__ -c csrc edge_ht firmware_configs \
            pyproject.toml setup.py README.md LICENSE | tar -C "$work" -x
    fi
    inputs=$(cd "$work" && find . -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
    if ! grep -qsxF "$inputs" $home/installed; then
        if [ ! -d "$work/dist" ]; then
            echo "Compiling edge_ht"
            $home/bin/pip wheel -q --no-deps --wheel-dir "$work/dist" "$work"
        fi
        echo "Installing into $home"
        wheel=$(echo "$work"/dist/*.whl)
        rm -f $home/installed
        # Libraries first: if one cannot be fetched, the old release is still whole.
        $home/bin/pip install -q "${wheel}[serial,prometheus]"
        $home/bin/pip install -q --force-reinstall --no-deps "$wheel" # the version may be the same
        echo "$inputs" >$home/installed
    fi
    ln -sf $home/bin/edge-ht $command
)

install_unit_and_rules() {
    install -D -m 644 "$checkout/firmware_configs/systemd/edge-ht@.service" $unit
    if [ "$(systemctl --version | awk 'NR == 1 { print $2 }')" -ge 254 ]; then
        install -D -m 644 "$checkout/firmware_configs/systemd/backoff.conf" $unit.d/backoff.conf
    fi
    systemctl daemon-reload
    install -D -m 644 "$checkout/firmware_configs/udev/60-edge-ht.rules" $rules
    if [ -S /run/udev/control ]; then
        udevadm control --reload
        udevadm trigger --settle -s powercap -s iio -s hwmon
    fi
    install -D -m 644 -t $configs/examples "$checkout"/firmware_configs/examples/*.toml
}

start_instance() {
    name=$(basename "$1" .toml)
    if [ ! -e "$configs/$name.toml" ]; then
        install -m 644 "$1" "$configs/$name.toml"
    elif ! cmp -s "$1" "$configs/$name.toml"; then
        echo "Kept $configs/$name.toml, which differs from $1"
    fi
    if [ -f "${1%.toml}.password" ] && [ ! -e "$configs/$name.password" ]; then
        install -m 600 "${1%.toml}.password" "$configs/$name.password"
    fi
    systemctl enable -q "edge-ht@$name"
    if ! systemctl start "edge-ht@$name"; then
        journalctl -u "edge-ht@$name" -n 10 -o cat --no-pager >&2
        fail "edge-ht@$name did not start; mend $configs/$name.toml and run this again"
    fi
    echo "edge-ht@$name is running. Try: sudo edge-ht status $configs/$name.toml"
}

uninstall() {
    systemctl stop 'edge-ht@*.service'
    rm -rf $home $command $unit $unit.d/backoff.conf $rules $configs/examples \
        /etc/systemd/system/*.wants/edge-ht@*.service
    systemctl daemon-reload
    systemctl reset-failed 'edge-ht@*.service'
    echo "Removed the program. $configs, /var/lib/edge-ht and their user edge-ht are kept."
}

if [ "$*" != --uninstall ]; then
    for config; do
        case $config in -*) fail "usage: install.sh [CONFIG.toml ...] | --uninstall" ;; esac
        [ -f "$config" ] || fail "there is no file $config"
        basename "$config" | grep -qxE '[A-Za-z0-9_.-]+\.toml' ||
            fail "$config names a unit: use letters, digits, - and _, and end it in .toml"
    done
fi
[ -d /run/systemd/system ] || fail "this system does not run systemd; scripts/setup needs none"
[ "$(id -u)" = 0 ] || exec sudo env PYTHON="$python" WHEEL="${WHEEL:-}" "$0" "$@"

if [ "$*" = --uninstall ]; then
    uninstall
    exit
fi
if [ $# = 0 ] && ! ls $configs/*.toml >/dev/null 2>&1; then
    set -- "$checkout/firmware_configs/examples/host.toml"
fi
export PIP_DISABLE_PIP_VERSION_CHECK=1
create_user
install_program
install_unit_and_rules
systemctl try-restart 'edge-ht@*.service'
for config; do start_instance "$config"; done
[ $# != 0 ] || systemctl list-units --all --no-pager --no-legend 'edge-ht@*.service'
