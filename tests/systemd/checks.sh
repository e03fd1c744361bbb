#!/bin/bash
# Runs as root inside the machine that scripts/test-systemd boots. Never run it on a real one.
set -euo pipefail
grep -qzx container=test /proc/1/environ || exit 2
export PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
export CC='ccache gcc' CCACHE_NOHASHDIR=1 # the upgrade compiles the same code again
unit=edge-ht@lab
config=/etc/edge-ht/lab.toml
login=(-u lab -P 'se cret')

passed() { printf 'ok  %3d s  %s\n' $SECONDS "$*"; }
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl -n 40 --no-pager -u "edge-ht*"' ERR
set -E

eventually() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null 2>&1; do
        [ $SECONDS -lt $deadline ] || "$@" || return
        sleep 0.2
    done
}
never() { ! "$@"; }
property() { systemctl show -P "$1" "${2:-$unit}"; }
has() { [ "$(property "$1")" = "$2" ]; }
replaced() { has SubState running && ! has MainPID "$1"; }
logged() { journalctl -u $unit -o cat "${@:2}" | grep -E "$1" >/dev/null; }
heard() { mosquitto_sub "${login[@]}" -t "$1" -C 1 -W 2; }
shows() { [ "$(heard edge_ht/lab/status)" = "$1" ]; }
as_admin() { runuser -u admin -- "$@"; }
status() { as_admin sudo edge-ht status --json "${2:-$config}" | jq -e "$1" >/dev/null; }
teach() {
    for i in $(seq 50); do echo "{\"co2\": $((400 + i % 2 * 600)), \"occupied\": $((i % 2))}"; done |
        mosquitto_pub "${login[@]}" -q 1 -t "${1:-lab/sensors}" -l
}
only_the_daemon_owns_its_state() { [ -z "$(find /var/lib/edge-ht/lab ! -user edge-ht)" ]; }

prepare() {
    eventually systemctl is-active basic.target
    useradd -m admin
    echo 'admin ALL=(ALL) NOPASSWD: ALL
Defaults env_keep += "PIP_* CC CCACHE_*"' >/etc/sudoers.d/admin
    chown -R admin /checkout
    echo "127.0.0.1 localhost $(uname -n)" >/etc/hosts
    systemctl start mosquitto
    cat >/home/admin/lab.toml <<END
name = "lab"
mqtt = { username = "lab" }
label = { field = "occupied" }
output = { stats_every = 0.5 }
source = [{ type = "mqtt", topic = "lab/sensors" }]
END
}

check_first_install() {
    as_admin /checkout/scripts/install.sh
    systemctl -q is-enabled edge-ht@host
    systemctl -q is-active edge-ht@host
    [ -z "$(find /checkout ! -user admin)" ]
    passed "install.sh goes from a clone to an enabled, running unit"

    systemd-analyze verify --recursive-errors=no edge-ht@host.service
    systemd-analyze security --no-pager --threshold=25 edge-ht@host.service >/tmp/security
    passed "the unit is valid; $(grep -o 'exposure level.*: [0-9.]*' /tmp/security)"
}

check_the_manual() {
    local page=/checkout/docs/getting-started.md
    awk '/^```/ && inside { exit } inside; /^```toml/ { inside = 1 }' $page >/checkout/office.toml
    awk '/^```/ { inside = /^```sh/; next } inside' $page >/tmp/steps
    (cd /checkout && as_admin timeout 120 bash -e /tmp/steps) | tee /tmp/output
    grep -q '^{"label":"occupied"' /tmp/output
    status '.rows_learned == 60' /etc/edge-ht/office.toml
    mosquitto_sub -t 'homeassistant/select/#' -C 1 -W 60 >/dev/null
    systemctl stop edge-ht@office
    passed "the steps of getting-started.md teach a room's occupancy"
}

check_second_install() {
    mosquitto_passwd -c -b /etc/mosquitto/passwords lab 'se cret'
    chown mosquitto /etc/mosquitto/passwords
    printf '%s\n' 'listener 1883 127.0.0.1' 'password_file /etc/mosquitto/passwords' \
        >/etc/mosquitto/conf.d/login.conf
    systemctl restart mosquitto
    # Shorter waits, so that the checks below take seconds.
    mkdir /etc/systemd/system/$unit.service.d
    printf '[Service]\nWatchdogSec=6\nRestartSec=0.2\n' \
        >/etc/systemd/system/$unit.service.d/test.conf
    echo 'se cret' >/home/admin/lab.password
    echo '# mine' >>/etc/edge-ht/host.toml
    as_admin /checkout/scripts/install.sh /home/admin/lab.toml
    [ "$(stat -c %U:%a /etc/edge-ht/lab.password)" = root:600 ]
    grep -qx '# mine' /etc/edge-ht/host.toml
    systemctl disable -q --now edge-ht@host
    eventually shows online
    [ "$(ps -o user= -p "$(property MainPID)")" = edge-ht ]
    passed "another install adds a unit, which logs in with its credential and is not root"

    teach
    eventually status '.rows_learned == 50'
    as_admin sudo edge-ht check --seconds 1 $config >/tmp/check
    grep -q '^ok  *broker' /tmp/check
    as_admin sudo edge-ht export $config /tmp/lab.eht >/dev/null
    only_the_daemon_owns_its_state
    passed "status, check and export work for the administrator while it runs"
}

check_kill() {
    local before
    before=$(property MainPID)
    systemctl kill -s KILL $unit
    teach
    eventually replaced "$before"
    eventually status '.rows_learned == 100'
    passed "after SIGKILL it restarts, and learns what was sent meanwhile exactly once"
}

check_reload() {
    local before
    before=$(property MainPID)
    sed -i 's|lab/sensors|lab/moved|' $config
    systemctl reload $unit
    eventually logged '[Rr]eloaded' -t $unit
    cp $config /tmp/good.toml
    echo 'nmae = 1' >>$config
    systemctl reload $unit
    eventually logged 'unknown key .nmae' -p warning
    cp /tmp/good.toml $config
    eventually has SubState running
    eventually answers_on lab/moved
    teach lab/moved
    eventually status '.rows_learned == 150'
    has MainPID "$before"
    passed "reload takes a new file; a bad one is logged as a fault and changes nothing"
}

answers_on() {
    mosquitto_rr "${login[@]}" -V 311 -t "$1" -e edge_ht/lab/prediction -m '{"co2": 400}' -W 1
}

check_watchdog() {
    local before fed
    before=$(property MainPID)
    fed=$(property WatchdogTimestampMonotonic)
    eventually never has WatchdogTimestampMonotonic "$fed"
    has MainPID "$before"
    kill -STOP "$before"
    eventually replaced "$before"
    eventually logged 'Watchdog timeout'
    passed "the idle loop feeds the watchdog; a frozen one is aborted and restarted"
}

# Makes a device in a fixture tree, with files for root alone, and does what udev would do for it.
# Its arguments: the device's folder, its subsystem, its parent's driver, and its files.
plug_in() {
    local device=/srv/sys/devices/$1 file
    mkdir -p "$device"
    touch "$device/uevent" "$device/../uevent"
    ln -s "/sys/class/$2" "$device/subsystem"
    ln -s "/sys/bus/i2c/drivers/$3" "$device/../driver"
    for file in "${@:4}"; do install -m 400 <(echo 5) "$device/$file"; done
    SYSTEMD_DEVICE_VERIFY_SYSFS=0 unshare -m sh -c \
        "mount --bind /srv/sys /sys && udevadm test /sys/devices/$1 2>/dev/null" |
        sed -n -E "s/^run: '(.*)'$/\1/p; s/^ *RUN\{program\} *: //p" | sed 's|/sys/|/srv/sys/|' | sh -e
    for file in "${@:4}"; do
        runuser -u edge-ht -- test -r "$device/$file"
        as_admin test ! -r "$device/$file"
    done
}

check_udev_rules() {
    plug_in powercap/intel-rapl:0 powercap none energy_uj
    plug_in 6-0040/iio:device0 iio ina3221x rail_name_0 in_power0_input
    plug_in 1-0040/hwmon1 hwmon ina3221 in1_label in1_input curr1_input
    passed "the udev rules open RAPL and both INA3221 layouts to the daemon, and to nobody else"
}

check_sensors() {
    mkdir -p /srv/sys/bus/iio/devices/iio:device0
    (cd /srv/sys/bus/iio/devices/iio:device0 && echo bme280 >name && echo 21370 >in_temp_input)
    (cd /srv/sys/devices/powercap/intel-rapl:0 && echo package-0 >name &&
        echo 99999 >max_energy_range_uj)
    mkdir /etc/systemd/system/edge-ht@board.service.d
    printf '[Service]\nTemporaryFileSystem=/sys/class\nBindReadOnlyPaths=%s\n' \
        /srv/sys/devices/powercap:/sys/class/powercap \
        >/etc/systemd/system/edge-ht@board.service.d/rapl.conf
    cat >/etc/edge-ht/board.toml <<END
name = "board"
mqtt = { username = "lab", password_file = "board.secret" }
output = { stats_every = 0.5 }
prometheus = {}
source = [
    { type = "serial", port = "/dev/ttyUSB0" },
    { type = "iio", device = "bme280", root = "/srv/sys", interval = 0.5 },
    { type = "host", interval = 0.5 },
]
END
    install -m 640 -g edge-ht /etc/edge-ht/lab.password /etc/edge-ht/board.secret
    systemctl start edge-ht@board
    systemd-run -q --unit adapter python3 /checkout/tests/systemd/serial_adapter.py
    eventually board_reads_everything
    systemctl stop edge-ht@board adapter
    passed "the sandbox lets it read a serial port plugged in late, IIO, the host and RAPL"
}

board_reads_everything() {
    heard edge_ht/board/stats | jq -e '.rows > 0 and .energy.source == "rapl"
        and ([.sources[] | select(.seconds_ago != null and .problem == null)] | length == 3)'
}

check_upgrade() {
    local before
    before=$(property MainPID)
    sed -i 's/^__version__ = .*/__version__ = "99.0"/' /checkout/edge_ht/__init__.py
    as_admin /checkout/scripts/install.sh /home/admin/lab.toml
    [ "$(edge-ht --version)" = "edge-ht 99.0" ]
    replaced "$before"
    cmp $config /tmp/good.toml
    never systemctl -q is-enabled edge-ht@host
    eventually status '.rows_learned == 150'
    passed "an upgrade restarts the daemon, and keeps its configuration and what it learned"
}

check_stop() {
    eventually shows online
    systemctl stop $unit
    has Result success
    has ExecMainStatus 0
    shows offline
    status '.rows_learned == 150'
    as_admin sudo edge-ht import $config /tmp/lab.eht >/dev/null
    only_the_daemon_owns_its_state
    never logged 'se cret'
    passed "a stop is clean, says offline, and leaves status and import working"

    echo 'nmae = 1' >>$config
    never systemctl start $unit 2>/dev/null
    eventually has ActiveState failed
    has ExecMainStatus 78
    eventually logged 'unknown key .nmae' -p err
    cp /tmp/good.toml $config
    systemctl start $unit
    passed "a wrong configuration fails the start with its reason, and is not tried for ever"
}

check_uninstall() {
    as_admin /checkout/scripts/install.sh --uninstall
    never pgrep -u edge-ht
    never systemctl cat $unit >/dev/null 2>&1
    [ -z "$(find /opt /usr/local/bin /etc/udev /etc/systemd/system/*.wants -name '*edge-ht*')" ]
    [ -s $config ]
    [ -n "$(ls /var/lib/edge-ht/lab)" ]
    passed "uninstalling removes the program and keeps configuration and state"
}

prepare
check_first_install
check_the_manual
check_second_install
check_kill
check_reload
check_watchdog
check_udev_rules
check_sensors
check_upgrade
check_stop
check_uninstall
