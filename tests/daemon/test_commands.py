"""export, import, rollback, reset and relearn."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from support.daemon import ONE_TOPIC, CommandError, Site, step, taught

from edge_ht.cli import main
from edge_ht.daemon.access import stored_model

KEYED = 'key_field = "device"\n' + ONE_TOPIC


def current(site, key=None):
    return stored_model(site.path, key).to_bytes()


def test_status_works_before_the_first_start_and_leaves_nothing(tmp_path):
    site = Site(tmp_path, ONE_TOPIC)
    assert site.status()["rows_learned"] == site.status()["energy"]["joules"] == 0
    assert "stopped" in site.command("status")
    with pytest.raises(CommandError, match="learned nothing yet"):
        site.command("export", tmp_path / "m.eht")
    assert not site.state.exists()


def test_commands_reach_a_running_daemon(tmp_path, broker, daemon):
    site = daemon().start()
    client = broker.client(site.predictions)
    client.publish("in", step(1), qos=0)
    site.wait_until(rows_learned=1)
    client.publish("in", step(199, 1), qos=0)
    site.wait_until(rows_learned=200)
    site.command("export", tmp_path / "m.eht")
    assert (tmp_path / "m.eht").read_bytes() == taught(step(200))
    site.command("reset")
    client.publish("in", {"x": 0.9})
    assert client.wait(site.predictions, 3)[-1]["label"] is None
    site.command("import", tmp_path / "m.eht")
    client.publish("in", {"x": 0.9})
    assert client.wait(site.predictions, 4)[-1]["label"] == "hi"
    site.kill()
    assert site.status()["rows_learned"] == 200


def test_no_command_destroys_what_it_replaces(tmp_path, offline):
    site = offline()
    site.send("in", step(200))
    site.kill()
    (tmp_path / "other.eht").write_bytes(taught(step(30), "lmht"))
    for words in (
        ["reset"],
        ["import", tmp_path / "other.eht"],
        ["relearn", "--rename-class", "hi=up"],
        ["rollback", "--to", "1h"],
    ):
        (changed,) = site.report(*words)["models"]
        assert current(site) != taught(step(200))
        site.command("rollback", "--checkpoint", changed["kept_as_checkpoint"])
        assert current(site) == taught(step(200))
    site.command("reset")
    site.command("rollback")
    site.command("relearn")
    assert current(site) == taught(step(200))


def test_rollback_undoes_an_afternoon_and_relearn_does_not_bring_it_back(offline):
    site = offline(ONE_TOPIC + 'topic = "label"')
    site.send("in", step(100))
    site.restart()
    site.send("in", step(100, 100))
    noon = time.time()
    site.send("label", "wrong")
    site.send("in", [{"x": row["x"]} for row in step(300)])
    site.stop()
    site.command("rollback", "--to", noon)
    assert current(site) == taught(step(200))
    site.start().send("in", [{"x": 0.3}, *step(10, 200)])  # the forgotten label teaches no more
    site.stop()
    site.command("relearn")
    assert current(site) == taught(step(210))


def test_relearn_drops_renames_and_changes_type(offline):
    site = offline('time_field = "t"' + ONE_TOPIC)
    site.send("in", [{**row, "t": t, "junk": 1} for t, row in enumerate(step(300))])
    site.stop()
    with pytest.raises(CommandError, match="no row has the class 'hii'; they have: hi, lo"):
        site.command("relearn", "--rename-class", "hii=up")
    site.command("relearn", "--drop", 100, 199, "--rename-class", "hi=up", "--drop-field", "junk")
    site.command("relearn", "--rename-field", "x=z", "--model", "lmht")
    rows = [
        {"z": row["x"], "y": row["y"].replace("hi", "up")} for row in step(100) + step(100, 200)
    ]
    assert current(site) == taught(rows, "lmht")
    site.write(ONE_TOPIC + '[model]\ntype = "gaht"')
    site.command("relearn")
    assert site.start().engine.fleet.learner("").model.to_bytes() == taught(rows, "gaht")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_eval_makes_the_same_model_from_exported_rows(tmp_path, offline, capsys, suffix):
    site = offline()
    site.send("in", [{**row, "mode": ["eco", "a,b"][n % 2]} for n, row in enumerate(step(300))])
    site.stop()
    path = tmp_path / f"rows{suffix}"
    site.command("export", path, "--rows")
    assert main(["eval", str(path), "--save", str(tmp_path / "m.eht"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 300
    assert (tmp_path / "m.eht").read_bytes() == current(site)


def test_a_wrong_model_is_not_imported(tmp_path, offline):
    site = offline(ONE_TOPIC + '[model]\ntype = "gaht"')
    site.stop()
    for data, message in [
        (taught(step(5), "lmht"), 'type "lmht"'),
        (taught(step(5), "gaht")[:-1], "damaged"),
        (taught([{"x": 1, "y": 0}], "gaht"), "not text"),
        (taught([{0: 1, "y": "a"}], "gaht"), "no names"),
    ]:
        (tmp_path / "m.eht").write_bytes(data)
        with pytest.raises(CommandError, match=message):
            site.command("import", tmp_path / "m.eht")


def test_commands_take_a_key_and_a_key_moves_between_daemons(tmp_path, offline):
    site = offline(KEYED)
    site.send("in", step(50, device="../a") + step(70, device="b"))
    site.stop()
    with pytest.raises(CommandError, match="--key"):
        site.command("reset")
    with pytest.raises(CommandError, match="no key 'c'"):
        site.command("reset", "--key", "c")
    site.command("export", tmp_path / "a.eht", "--key", "../a")
    site.command("reset", "--key", "../a")
    assert site.status()["rows_learned"] == site.status("--key", "b")["rows_learned"] == 70

    other = Site(tmp_path, KEYED, name="other")
    other.command("import", tmp_path / "a.eht", "--key", "../a")
    assert current(other, "../a") == taught(step(50))
    site.command("rollback", "--key", "../a")
    assert site.status()["rows_learned"] == 120


def test_relearn_joins_keys_into_a_shared_model_and_parts_them_again(offline):
    site = offline(KEYED)
    site.send("in", step(50, device="a") + step(9, device="gone") + step(70, device="b"))
    site.stop()
    site.command("reset", "--key", "gone")
    site.write("shared_model = true\n" + KEYED)
    site.command("relearn")
    site.start().send("in", step(5, 50, device="a"))
    site.stop()
    assert current(site) == taught(step(50) + step(70) + step(5, 50))
    site.write(KEYED)
    site.command("relearn")
    site.start().stop()
    assert (current(site, "a"), site.status()["rows_learned"]) == (taught(step(55)), 125)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_leaves_no_file_that_the_daemons_user_cannot_open(offline):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        site = offline(f'state_dir = "{folder}/state"' + ONE_TOPIC)
        site.send("in", step(10))
        site.stop()
        site.command("relearn")  # so that nothing is left to import under the other user
        for path in Path(folder).rglob("*"):
            shutil.chown(path, 12345, 12345)
        for words in (["reset"], ["rollback"], ["status"]):
            site.command(*words)
            assert {path.stat().st_uid for path in Path(folder).rglob("*")} == {12345}


def test_status_names_the_fields_that_were_taken_for_ids_or_timestamps(daemon, broker):
    site = daemon().start()
    broker.client().publish("in", {"time": 315, "uv": {"index": 3}, "y": "a"})
    assert site.wait_until(rows=1)["left_out"] == {"time": "a timestamp"}
    site.stop()
    assert "time (a timestamp)" in site.command("status")


def test_a_span_that_ends_on_a_date_includes_that_day(offline):
    site = offline('time_field = "time"\n[[source]]\ntopic = "in"\n[history]')
    site.send("in", [{"time": f"2026-03-0{day}T12:00", "x": day} for day in (1, 2, 3, 4)])
    site.send("edge_ht/t/label", {"from": "2026-03-01", "to": "2026-03-01", "label": "a"})
    site.stop()
    assert site.report("label", "--from", "2026-03-02", "--to", "2026-03-03", "b") == {
        "rows_taught": 2
    }
    (model,) = site.report("relearn", "--drop", "2026-03-02", "2026-03-02")["models"]
    assert (model["rows_learned_before"], model["rows_learned"]) == (3, 2)


def test_renamed_fields_are_reported_though_there_is_a_second_source(offline):
    site = offline(ONE_TOPIC + '[[source]]\ntopic = "co2"')
    site.send("in", step(10))
    assert site.engine.mismatch is None
    site.send("in", {"renamed": 1})
    assert "renamed" in site.engine.mismatch


def test_status_does_not_take_a_lost_store_for_an_empty_one(offline):
    site = offline()
    site.send("in", step(10))
    site.stop()
    (site.state / "state.db").unlink()
    with pytest.raises(CommandError, match=r"is missing.*spare\.db"):
        site.status()
