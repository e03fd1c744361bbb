"""Two ways to drive the daemon: as a process, and its engine alone on a clock that tests move."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
from support.broker import PATIENCE, wait_for

from edge_ht import models
from edge_ht.cli import main
from edge_ht.daemon.compatibility import check_against_store
from edge_ht.daemon.config import load_config
from edge_ht.daemon.engine import Engine
from edge_ht.daemon.outlet import Outlet
from edge_ht.daemon.saver import Saver
from edge_ht.daemon.store import Store

ONE_TOPIC = """
[[source]]
topic = "in"
[label]
field = "y"
"""


def step(count, start=0, **more):
    """Rows whose label says whether x is at least one half."""
    values = (37 * i % 100 / 100 for i in range(start, start + count))
    return [{"x": x, "y": "hi" if x >= 0.5 else "lo", **more} for x in values]


def taught(rows, kind=models.DEFAULT_TYPE):
    """The bytes of a model that learned these rows in one unbroken run."""
    model = models.create(kind)
    for row in rows:
        model.learn_one({name: row[name] for name in row if name != "y"}, row["y"])
    return model.to_bytes()


class CommandError(Exception):
    pass


class Site:
    """A configuration file and its state directory."""

    def __init__(self, folder, text, name="t", mqtt=""):
        self.name = name
        self.path = Path(folder) / f"{name}.toml"
        self.state = self.path.with_suffix(".state")
        self.mqtt = mqtt
        self.write(text)

    def write(self, text):
        table = "" if self.mqtt is None else f"[mqtt]\n{self.mqtt}\n"
        self.path.write_text(f'name = "{self.name}"\n{text}\n{table}')

    def command(self, name, *words):
        """Returns what it printed."""
        output, errors = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
            failed = main([name, str(self.path), *map(str, words)])
        if failed:
            raise CommandError(errors.getvalue())
        return output.getvalue()

    def report(self, name, *words):
        return json.loads(self.command(name, "--json", *words))

    def status(self, *words):
        return self.report("status", *words)

    def exported(self):
        """The labelled rows, without their times."""
        path = self.path.with_suffix(".jsonl")
        self.command("export", path, "--rows")
        rows = map(json.loads, path.read_text().splitlines())
        return [{name: row[name] for name in row if name != "timestamp"} for row in rows]


class Process(Site):
    """`edge-ht run`, against `broker`."""

    def __init__(self, folder, text, broker=None, name="t", mqtt=""):
        super().__init__(folder, text, name, broker and f"port = {broker.port}\n{mqtt}")
        self.process = None
        self.predictions = f"edge_ht/{name}/prediction"

    def launch(self, prefix=(), env=None, **options):
        self._log_start = len(self.log)
        with self.path.with_suffix(".log").open("ab") as log:
            command = [*prefix, sys.executable, "-m", "edge_ht", "run", self.path]
            self.process = subprocess.Popen(
                command, stderr=log, env={**os.environ, **(env or {})}, **options
            )
        return self

    def start(self, **options):
        """Returns once it has subscribed."""
        try:
            self.launch(**options).wait_for_log("connected to")
        except BaseException:
            self.kill()
            raise
        return self

    @property
    def log(self):
        path = self.path.with_suffix(".log")
        return path.read_text() if path.exists() else ""

    def wait_for_log(self, text, count=1):
        def is_there():
            has_ended = self.process.poll() is not None
            found = self.log[self._log_start :].count(text) >= count
            assert found or not has_ended, self.log
            return found

        wait_for(is_there, f"{text!r} in the log")

    def wait_until(self, **least):
        """Returns the first status in which these figures are reached."""

        def reached():
            assert self.process.poll() is None, self.log
            status = self.status()
            return all(status[name] >= figure for name, figure in least.items()) and status

        return wait_for(reached, str(least))

    def reload(self, text):
        self.write(text)
        self.process.send_signal(signal.SIGHUP)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log

    def restart(self):
        self.stop()
        self.start()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class _Recording(Outlet):
    def __init__(self):
        self.answers = []
        self.drifts = []

    def answer(self, key, predictions, as_array):
        self.answers += [{"key": key, **msgspec.to_builtins(p)} for p in predictions]

    def drift(self, key, accuracy):
        self.drifts.append(key)


class Offline(Site):
    """The engine and its store in this process. Refusals are raised."""

    def __init__(self, folder, text, name="t"):
        super().__init__(folder, text, name)
        self.outlet = _Recording()
        self._held = contextlib.ExitStack()

    def start(self):
        config = load_config(self.path)
        with contextlib.ExitStack() as held:
            self.store = held.enter_context(Store(config.state_path))
            self.engine = Engine(config, self.store, self.outlet)
            check_against_store(config, self.store)
            self.engine.load()
            self._held = held.pop_all()
        self.store.ledger.stopped_cleanly = False
        self.saver = Saver(self.engine, dict)
        return self

    def send(self, topic, payload, retained=False):
        """Returns the answers."""
        engine, before = self.engine, len(self.outlet.answers)
        payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        route, now = engine.intake.route(topic), engine.clock.now()
        if route.kind == "label":
            engine.hear_label(route, payload, now, retained)
        else:
            engine.hear(route, *engine.intake.rows(route, payload), now, retained)
        self.saver.step(now, broker_waits=False)
        return self.outlet.answers[before:]

    def wait(self, seconds):
        """Returns the answers that time alone brought."""
        engine, before = self.engine, len(self.outlet.answers)
        end = engine.clock.now() + seconds
        while True:
            due = min(engine.fleet.next_alarm + 1e-6, end)
            engine.clock._offset += max(due - engine.clock.now(), 0)
            engine.tick(engine.clock.now())
            if due == end:
                self.saver.step(engine.clock.now(), broker_waits=False)
                return self.outlet.answers[before:]

    def lessons(self):
        return [(lesson.x, lesson.label) for _, _, lesson in self.store.lessons("")]

    def stop(self):
        self.store.ledger.stopped_cleanly = True
        self.saver.close()
        self.kill()

    def restart(self):
        self.stop()
        self.start()

    def kill(self):
        self._held.close()
