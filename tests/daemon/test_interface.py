"""What outside programs are written against, and each kind of source and output, end to end."""

import json
import subprocess
import urllib.request

from support.broker import PATIENCE, free_port, wait_for
from support.daemon import ONE_TOPIC, step
from support.sysfs import write_files

OFFICE = """
name = "office"
state_dir = "state"

[mqtt]
host = "127.0.0.1"
port = 1883

[[source]]
type = "mqtt"
topic = "office/sensors"

[[source]]
type = "mqtt"
topic = "esp1/sensor/co2/state"
name = "co2"
max_age = 300

[label]
field = "occupied"

[model]
type = "compact"
"""


def test_a_whole_file_gives_its_topics_and_shapes(tmp_path, broker, daemon):
    site = daemon(name="office")
    site.path.write_text(OFFICE.replace("1883", str(broker.port)))
    site.start()
    client = broker.client("edge_ht/office/#")
    for number in range(200):
        client.publish("esp1/sensor/co2/state", str([420, 900][number % 2]))
        label = [0, 1, "0", 1.0, 0.0, "1"][number % 6]
        client.publish("office/sensors", {"id": number, "temp": 21, "occupied": label})
    client.publish("office/sensors", [{"temp": 21, "id": "a"}, {"temp": 21}])
    first, *_, (named, nameless) = client.wait("edge_ht/office/prediction", 201)
    assert (first["label"], first["id"]) == (None, 0)
    assert (named["label"], named["id"], "id" in nameless) == ("1", "a", False)
    assert named["probabilities"].keys() == {"0", "1"}
    assert named["confidence"] == named["probabilities"]["1"] > 0.9
    assert client.payloads("edge_ht/office/status") == [b"online"]
    site.stop()
    stats = client.wait("edge_ht/office/stats")[-1]
    assert stats["sources"].keys() == {"office/sensors", "co2"}
    assert stats.keys() >= {"recall", "rows_per_s", "latency_ms", "resident_bytes"}
    status = site.status()
    assert status["rows_learned"] == 200
    assert status["energy"].keys() >= {"joules", "source", "measured"}
    assert (tmp_path / "state/state.db").exists()


def test_senml_line_protocol_and_bursts_teach_through_the_broker(broker, daemon):
    site = daemon().start()
    client = broker.client()
    client.publish("in", [{"n": "t", "v": 21.5}, {"n": "y", "vs": "senml"}])
    client.publish("in", 'room t=22,y="influx"')
    client.publish("in", {"shake": [1, -1] * 500, "y": "burst"})
    site.wait_until(rows_learned=3)
    senml, influx, burst = site.exported()
    assert senml == {"t": 21.5, "y": "senml"}
    assert influx == {"measurement": "room", "t": 22, "y": "influx"}
    assert (burst["shake.rms"], len(burst)) == (1, 14)


def test_retained_values_alone_make_timed_rows(broker, daemon):
    client = broker.client("edge_ht/t/prediction")
    for topic, payload in {"home/door": "ON", "home/co2": "600", "label": "busy"}.items():
        client.publish(topic, payload, retain=True)
    client.flush()
    text = '[[source]]\ntopic = "home/{name}"\n[label]\ntopic = "label"\n[rows]\nevery = 0.05'
    site = daemon(text).start()
    assert client.wait(site.predictions, 3)[2]["label"] == "busy"
    assert site.exported()[2] == {"door": 1, "co2": 600, "label": "busy"}


def test_a_sensor_on_the_board_joins_a_replayed_file(tmp_path, daemon):
    write_files(tmp_path / "class/hwmon/hwmon0", name="sht3x", temp1_input=21500)
    lines = [f"{row['x']},{row['y']}" for row in step(40)]
    (tmp_path / "log.csv").write_text("\n".join(["x,y", *lines]))
    text = (
        '[[source]]\ntype = "replay"\npath = "log.csv"\nrate = 40\n'
        '[[source]]\ntype = "hwmon"\ndevice = "sht3x"\nroot = "."\n[label]\nfield = "y"'
    )
    site = daemon(text, broker=None).launch(stdout=subprocess.PIPE)
    output, _ = site.process.communicate(timeout=PATIENCE)
    assert (site.process.returncode, len(output.splitlines())) == (0, 40)
    assert json.loads(output.splitlines()[0])["label"] is None
    assert site.exported()[-1] == {"temp1": 21.5, **step(40)[-1]}


def test_prometheus_serves_the_daemons_figures(broker, daemon):
    port = free_port()
    site = daemon(ONE_TOPIC + f"[prometheus]\nport = {port}\n[output]\nstats_every = 0.05").start()
    broker.client().publish("in", step(7))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def scrape():
        with opener.open(f"http://127.0.0.1:{port}/metrics") as reply:
            text = reply.read().decode()
        return 'edge_ht_rows_learned{name="t"} 7' in text and text

    assert 'edge_ht_recall{class="hi",name="t"}' in wait_for(scrape)
    site.stop()


def test_a_source_whose_thread_dies_ends_the_daemon_with_its_labels_saved(tmp_path, daemon):
    (tmp_path / "quitter.py").write_text(
        "from edge_ht.sources import Source\n"
        "class Quitter(Source):\n"
        "    def readings(self, stop):\n"
        "        yield {'x': 1, 'y': 'a'}\n"
        "        raise SystemExit\n"
    )
    text = '[[source]]\ntype = "python"\nclass = "quitter:Quitter"\n[label]\nfield = "y"\n'
    site = daemon(text + "[output]\nstats_every = 0.05").launch()
    assert site.process.wait(PATIENCE) == 1
    assert "has died" in site.log
    assert site.status()["rows_learned"] == 1
