import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import edge_ht

ROOT = Path(__file__).parents[2]


@pytest.fixture
def demo(tmp_path):
    """Starts the demo as scripts/demo does after set-up, and checks that it leaves nothing."""
    started = []

    def start(seconds):
        process = subprocess.Popen(
            [sys.executable, ROOT / "scripts/lib/demo.py", "--seconds", str(seconds)],
            env={**os.environ, "PYTHONPATH": str(ROOT / "tests"), "TMPDIR": str(tmp_path)},
            stdout=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        next(line for line in process.stdout if "accuracy" in line)
        started.extend(psutil.Process(process.pid).children(recursive=True))
        return process

    yield start
    process, *children = started
    process.kill()
    survivors = [child for child in children if child.is_running()]
    for child in survivors:
        child.kill()
    assert (len(children), survivors, list(tmp_path.iterdir())) == (2, [], [])


def test_the_demo_learns_shows_its_figures_and_ends(demo):
    process = demo(6)
    output = process.stdout.read()
    assert process.wait() == 0
    assert re.search(rf"accuracy +[\d.]+% .* rows/s .* J \(\S+\) +kernel {edge_ht.simd()}", output)
    learned, majority = map(float, re.findall(r"([\d.]+)%", output)[-2:])
    assert learned > majority + 20


def test_an_interrupted_demo_cleans_up(demo):
    process = demo(600)
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
