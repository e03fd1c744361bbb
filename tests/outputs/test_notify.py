import os
import socket
import subprocess
import sys

import pytest

from edge_ht.daemon.systemd import Notifier


@pytest.fixture(params=["path", "abstract"])
def manager(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = "notify" if request.param == "path" else f"@edge-ht-test-{os.getpid()}"
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    monkeypatch.setenv("WATCHDOG_USEC", "30000000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(address.replace("@", "\0"))
        yield listener


def test_pings_are_spaced_and_a_status_stays_one_line(manager):
    notifier = Notifier()
    for now in (0, 1, notifier.ping_interval):
        notifier.ping(now)
    notifier.status("waiting\nMAINPID=1")
    heard = [manager.recv(99) for _ in range(3)]
    assert heard == [b"WATCHDOG=1", b"WATCHDOG=1", b"STATUS=waiting MAINPID=1"]


def test_another_process_s_watchdog_is_not_fed(manager, monkeypatch):
    monkeypatch.setenv("WATCHDOG_PID", "1")
    notifier = Notifier()
    notifier.ping(0)
    notifier.ready()
    assert manager.recv(99) == b"READY=1"


@pytest.mark.parametrize("is_journal", [True, False])
def test_every_line_to_the_journal_has_its_priority(tmp_path, is_journal):
    program = (
        "import logging; from edge_ht.daemon.systemd import log_to_stderr;"
        "log_to_stderr(); logging.warning('one\\ntwo')"
    )
    log = tmp_path / "log"
    with log.open("w") as stream:
        identity = f"{log.stat().st_dev}:{log.stat().st_ino if is_journal else 0}"
        environment = {**os.environ, "JOURNAL_STREAM": identity}
        subprocess.run([sys.executable, "-c", program], stderr=stream, env=environment, check=True)
    assert log.read_text().endswith("<4>one\n<4>two\n" if is_journal else " WARNING one\ntwo\n")
