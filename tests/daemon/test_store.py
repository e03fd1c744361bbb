"""Damage, a full disk, wrong clocks, bounds and wear."""

import contextlib
import resource
import sqlite3
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from support.broker import wait_for
from support.daemon import ONE_TOPIC, CommandError, step

from edge_ht.daemon.access import stored_model
from edge_ht.daemon.config import DAY, ConfigError
from edge_ht.daemon.database import StoreError
from edge_ht.daemon.inbox import MAX_READINGS, Inbox

HELD = '[[source]]\ntopic = "in"\n[label]\ntopic = "label"\n'
DAMAGE = {
    "empty": lambda data: b"",
    "halved": lambda data: data[: len(data) // 2],
    "flipped": lambda data: data[:100] + bytes([data[100] ^ 16]) + data[101:],
}


def sql(site, statement, *parameters):
    with contextlib.closing(sqlite3.connect(site.state / "state.db")) as database, database:
        return database.execute(statement, parameters).fetchall()


def teach_twice(site):
    for start in (0, 300):
        site.send("in", step(300, start))
        site.restart()
    site.stop()
    return stored_model(site.path).to_bytes()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_kept_and_rebuilt(offline, damage):
    site = offline()
    good = teach_twice(site)
    sql(site, "UPDATE models SET data = ? WHERE data = ?", DAMAGE[damage](good), good)
    site.start().stop()
    assert stored_model(site.path).to_bytes() == good
    assert "nothing lost" in site.status()["notice"]
    (kept,) = site.state.glob("damaged-*")
    assert kept.read_bytes() == DAMAGE[damage](good)


def test_with_no_good_checkpoint_it_refuses_until_told_to_relearn(offline):
    site = offline()
    good = teach_twice(site)
    sql(site, "UPDATE models SET data = x'00'")
    with pytest.raises(StoreError, match="edge-ht relearn"):
        site.start()
    site.command("relearn")
    assert stored_model(site.path).to_bytes() == good


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_kept_and_the_spare_takes_over(offline, damage):
    site = offline()
    good = teach_twice(site)
    path = site.state / "state.db"
    bad = DAMAGE[damage](path.read_bytes())
    path.write_bytes(bad)
    with pytest.raises(CommandError, match=r"is empty|is damaged|failed"):
        site.status()
    site.start().stop()
    assert stored_model(site.path).to_bytes() == good
    assert "resumed from spare.db" in site.status()["notice"]
    assert (site.state / "damaged-1.db").read_bytes() == bad

    path.write_bytes(bad)
    (site.state / "spare.db").unlink()
    with pytest.raises(StoreError, match="no good spare"):
        site.start()
    assert path.read_bytes() == bad


def test_a_store_from_a_newer_release_is_left_alone(offline):
    site = offline()
    site.stop()
    sql(site, "PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="needs a newer edge-ht"):
        site.start()
    with pytest.raises(CommandError, match="needs a newer edge-ht"):
        site.status()


def test_on_a_full_disk_labels_wait_with_the_broker(broker, daemon):
    site = daemon().start()
    client = broker.client(site.predictions)
    process = psutil.Process(site.process.pid)
    room = (site.state / "state.db-wal").stat().st_size
    process.rlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    for row in step(100):
        client.publish("in", row)
    site.wait_for_log("cannot write")
    assert "cannot write" in site.status()["problem"]
    site.kill()
    assert site.status()["rows_learned"] == 0

    site.start().wait_until(rows_learned=100)
    process = psutil.Process(site.process.pid)
    process.rlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    for row in step(100):
        client.publish("in", row)
    site.wait_for_log("cannot write")
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    site.wait_until(rows_learned=200)
    site.stop()
    assert site.status()["rows_learned"] == 200


@pytest.mark.parametrize("wall", [lambda now: now - DAY, lambda now: 5.0], ids=["back", "1970"])
def test_a_wrong_clock_disturbs_neither_expiry_nor_checkpoint_order(offline, monkeypatch, wall):
    site = offline(HELD)
    site.send("label", "a")
    site.send("in", 1)
    site.wait(3000)
    site.stop()
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: wall(real_time()))
    for boot in ("second", "third"):  # the second has the wrong time, and the third the right one
        with monkeypatch.context() as patch:
            patch.setattr("edge_ht.daemon.clock.boot_id", lambda boot=boot: boot)
            site.start()
        site.send("in", 2)
        if boot == "second" and wall(real_time()) > DAY:
            monkeypatch.undo()  # set right while running
        site.wait(400)
        site.send("in", 3)
        site.stop()
        monkeypatch.undo()
    site.start()
    assert [x["in"] for x, _ in site.lessons()] == [1, 2, 3, 2]
    assert site.engine.rows_learned == site.engine.fleet.learner("").model.rows_learned == 4


def test_time_spent_switched_off_counts_towards_expiry(offline, monkeypatch):
    site = offline(HELD)
    site.send("label", "a")
    site.stop()
    tomorrow = time.time() + DAY
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    monkeypatch.setattr("edge_ht.daemon.clock.boot_id", lambda: "another")
    site.start().send("in", 1)
    assert site.lessons() == []


def test_idle_it_writes_nothing_and_predicting_writes_every_five_minutes(offline):
    site = offline(HELD + 'id_field = "id"')
    commits = []
    site.store._connection.set_trace_callback(lambda sql: sql == "COMMIT" and commits.append(sql))
    for number in range(360):
        site.send("in", {"id": number, "x": 1})
        site.wait(10.001)
    assert len(commits) == 12
    site.wait(4000)  # the last answer goes stale
    commits.clear()
    for _ in range(300):
        site.wait(1000)
    assert commits == []


def test_kept_rows_and_checkpoints_stay_bounded_and_the_model_whole(offline):
    site = offline('key_field = "device"' + ONE_TOPIC + "[state]\nmax_row_bytes = 50000")
    site.send("in", step(10, device="quiet"))
    for start in range(0, 9000, 100):
        site.send("in", step(100, start, device="busy"))
        site.wait(DAY / 4)
    site.kill()
    ((size,),) = sql(site, "SELECT sum(length(data)) FROM lessons")
    assert 10_000 < size < 50_000
    assert len(site.report("rollback", "--list", "--key", "busy")["checkpoints"]) <= 10
    assert stored_model(site.path, "quiet").rows_learned == 10
    assert stored_model(site.path, "busy").rows_learned == 9000


def test_a_stored_model_keeps_its_type_and_arguments_and_says_so(offline, caplog):
    site = offline(ONE_TOPIC + '[model]\ntype = "lmht"\nmax_bytes = 200000')
    site.send("in", step(10))
    site.stop()
    site.write(ONE_TOPIC + "[model]\nmax_bytes = 300000")
    site.start().send("in", {"x": 1, "new": 2, "y": "hi"})
    site.stop()
    assert "keeps max_bytes = 200000" in caplog.text
    model = stored_model(site.path)
    assert (model.kind, model.rows_learned, model.feature_names) == ("lmht", 11, ["x", "new"])
    for change in (ONE_TOPIC + '[model]\ntype = "gaht"', 'key_field = "device"' + ONE_TOPIC):
        site.write(change)
        with pytest.raises(ConfigError, match="edge-ht relearn"):
            site.start()


def test_the_inbox_sheds_unlabelled_readings_first():
    inbox = Inbox(lambda: None)
    for number in range(3 * MAX_READINGS):
        inbox.put(None, ([{"n": number}], False), is_labelled=number % 4 == 0, can_wait=False)
    assert inbox.counts() == (3 * MAX_READINGS, 2 * MAX_READINGS, MAX_READINGS)
    kept = [item.content[0][0]["n"] for item in inbox.take()]
    assert kept == sorted(kept)
    assert set(kept) >= set(range(0, 3 * MAX_READINGS, 4))


def test_while_the_learner_stalls_memory_is_flat_and_every_reading_is_counted(tmp_path, daemon):
    (tmp_path / "firehose.py").write_text(
        "import pathlib\n"
        "from edge_ht.sources import Source\n"
        "class Firehose(Source):\n"
        "    def readings(self, stop):\n"
        "        for lap in 'ab':\n"
        "            yield from ({'x': n} if n % 100 else b'{' for n in range(40_000))\n"
        "            status = pathlib.Path('/proc/self/statm').read_text()\n"
        "            pathlib.Path(__file__).with_name(lap).write_text(status.split()[1])\n"
        "        stop.wait()\n"
    )
    site = daemon('[[source]]\ntype = "python"\nclass = "firehose:Firehose"', broker=None)
    site.launch(stdout=subprocess.PIPE)  # which nobody reads, so the loop stalls
    wait_for(lambda: (tmp_path / "b").exists() and (tmp_path / "b").read_text())
    first, second = (int((tmp_path / lap).read_text()) * resource.getpagesize() for lap in "ab")
    assert second - first < 1 << 20
    with subprocess.Popen(["cat"], stdin=site.process.stdout, stdout=subprocess.DEVNULL):
        status = site.status()
        site.stop()
    site.process.stdout.close()
    parts = [status[part] for part in ("processed", "queued", "rejected", "dropped")]
    assert status["received"] == sum(parts) == 80_000
    assert status["dropped"] > 60_000


def test_a_version_1_store_still_opens(tmp_path, offline):
    """The fixture is a dump of a store that was killed with a journal, a label and rows waiting."""
    folder = Path(__file__).with_name("store_v1")
    (tmp_path / "t.state").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "t.state/state.db")) as database:
        database.executescript((folder / "state.sql").read_text())
    site = offline((folder / "config.toml").read_text())
    assert site.engine.rows_learned == 75
    assert site.send("in/a", {"x": 0.9})[0]["label"] == "high"
    site.send("label/a", {"id": 1, "label": "low"})
    site.send("in/b", {"x": 0.1})
    assert site.lessons()[-2:] == [
        ({"x": 0.2, "x.max_2rows": 0.2}, "low"),
        ({"x": 0.1, "x.max_2rows": 0.7}, "held"),
    ]
    site.stop()
    assert site.report("label", "--key", "a", "--from", 0, "high")["rows_taught"] == 2
    site.command("relearn")
    assert sorted(stored_model(site.path, "a").labels) == ["high", "lo", "low"]
