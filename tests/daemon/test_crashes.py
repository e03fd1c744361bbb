"""Exactly once, whenever the daemon dies. EDGE_HT_LONG=1 runs the full size."""

import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support.broker import PATIENCE, wait_for
from support.daemon import ONE_TOPIC, step, taught

from edge_ht.daemon.access import stored_model
from edge_ht.daemon.deliveries import WINDOW, Deliveries, fingerprint
from edge_ht.daemon.store import Store

LONG = bool(os.environ.get("EDGE_HT_LONG"))


class Disk:
    """Keeps what the daemon has synced, and nothing else."""

    def __init__(self, folder, state):
        self.folder, self.state = folder / "disk", state
        library = folder / "power_cut.so"
        source = Path(__file__).with_name("power_cut.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        self.env = {"LD_PRELOAD": library, "SYNC_WATCH": state, "SYNC_DISK": self.folder}
        self.sync()

    def sync(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        with (self.folder / "listing").open("w") as listing:
            for path in filter(Path.is_file, self.state.iterdir()):
                shutil.copy(path, self.folder / str(path.stat().st_ino))
                print(path.name, path.stat().st_ino, file=listing)

    def cut_power(self):
        shutil.rmtree(self.state)
        self.state.mkdir()
        for name, inode in map(str.split, (self.folder / "listing").read_text().splitlines()):
            if (self.folder / inode).exists():
                shutil.copy(self.folder / inode, self.state / name)
        self.sync()


def crash_repeatedly(site, client, rows, crashes, disk=None):
    """Each life gets its share of the rows, and is killed at a random point in them."""
    chance = random.Random(1)
    share = len(rows) // crashes
    for life in range(crashes):
        for row in rows[life * share : (life + 1) * share]:
            client.publish("in", row)
        client.flush()
        last = len(client.messages) + chance.randrange(1, share // 2)
        site.launch(env=disk and disk.env)
        site.wait_for_log("rows learned so far")
        deadline = time.monotonic() + PATIENCE
        while len(client.messages) < last and time.monotonic() < deadline:
            time.sleep(0.0005)
        time.sleep(chance.random() / 500)
        site.kill()
        if disk:
            disk.cut_power()
    client.publish("in", {"x": 0, "device": "last", "id": "last"})
    site.start()
    wait_for(lambda: b'"id":"last"' in client.messages[-1].payload, "the last row", 600)
    site.stop()


@pytest.mark.parametrize("failure", ["kill", "power cut"])
def test_every_labelled_row_is_learned_exactly_once(tmp_path, broker, daemon, failure):
    count, crashes = (2000, 5)
    if LONG:
        count, crashes = (100_000, 200) if failure == "kill" else (20_000, 50)
    site = daemon(ONE_TOPIC + '[rows]\ndrop = ["device"]').start()
    site.stop()
    disk = Disk(tmp_path, site.state) if failure == "power cut" else None
    rows = [row for row in step(count // 4) for _ in range(4)]  # honest repeats, too
    crash_repeatedly(site, broker.client(site.predictions), rows, crashes, disk)
    status = site.status()
    print(f"{crashes} crashes, redeliveries recognised: {status['rejected']}")
    assert status["rows_learned"] == count
    assert stored_model(site.path).to_bytes() == taught(rows)


def test_it_holds_for_each_key_of_a_fleet_that_does_not_fit_in_memory(broker, daemon):
    text = 'key_field = "device"' + ONE_TOPIC + "[fleet]\nmax_bytes = 40000"
    site = daemon(text, mqtt="protocol = 5").start()
    site.stop()
    chance = random.Random(2)
    rows = [{**row, "device": f"d{chance.randrange(12)}"} for row in step(2400)]
    crash_repeatedly(site, broker.client(f"{site.predictions}/+"), rows, 3)
    assert site.status()["rows_learned"] == len(rows)
    for key in {row["device"] for row in rows}:
        own = [{"x": row["x"], "y": row["y"]} for row in rows if row["device"] == key]
        assert stored_model(site.path, key).to_bytes() == taught(own)


def test_with_merged_and_rolling_values_the_model_is_a_replay_of_its_journal(broker, daemon):
    text = ONE_TOPIC.replace('"in"', '"in"\nmax_age = 600') + '[rows]\ndrop = ["device"]\n'
    site = daemon(text + '[[rolling]]\nfields = ["x"]\nrows = 5').start()
    site.stop()
    rows = [row if n % 7 else {"slow": n, "y": row["y"]} for n, row in enumerate(step(1500))]
    crash_repeatedly(site, broker.client(site.predictions), rows, 3)
    journal = site.exported()
    assert [row["y"] for row in journal] == [row["y"] for row in rows]
    assert journal[-1].keys() > {"x", "slow", "x.mean_5rows"}
    assert stored_model(site.path).to_bytes() == taught(journal)


def test_the_simulated_power_cut_does_discard_what_was_not_synced(tmp_path, broker, daemon):
    site = daemon().start()
    site.stop()
    disk = Disk(tmp_path, site.state)
    site.start()  # its syncs do not reach the simulated disk
    broker.client().publish("in", step(10))
    site.wait_until(rows_learned=10)
    site.stop()
    disk.cut_power()
    assert site.status()["rows_learned"] == 0


def test_a_delivery_is_forgotten_before_its_packet_id_comes_round_again(tmp_path):
    lesson, other = fingerprint(5, "in", b"lesson"), fingerprint(6, "in", b"other")
    with Store(tmp_path) as store:
        deliveries = Deliveries(store)
        deliveries.add(lesson)
        deliveries.mark_taught()
        deliveries.add(other)
        deliveries.save()
        store.commit()
    with Store(tmp_path) as store:
        deliveries = Deliveries(store)
        assert deliveries.is_repeat(lesson)
        assert not deliveries.is_repeat(other)
        commits = 0
        for _ in range(4 * WINDOW):
            deliveries.add(other)
            if deliveries.is_overdue:
                deliveries.save()
                store.commit()
                commits += 1
        assert commits == 1
        assert not deliveries.is_repeat(lesson)
    with Store(tmp_path) as store:
        assert not Deliveries(store).is_repeat(lesson)


def test_of_two_labels_in_one_read_the_later_outlasts_a_crash(offline):
    site = offline('[[source]]\ntopic = "in"\n[label]\ntopic = "label"')
    engine = site.engine
    route, now = engine.intake.route("label"), engine.clock.now()
    for label in (b"mistake", b"meant"):
        engine.hear_label(route, label, now, retained=False)
    site.saver.step(now, broker_waits=True)
    site.kill()
    site.start().send("in", 1)
    assert site.lessons() == [({"in": 1}, "meant")]
