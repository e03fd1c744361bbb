"""MOA's learners, each in a Java process that stays up so that its code stays compiled."""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

from peers import CACHE
from peers.protocol import Result

TREE = "trees.HoeffdingTree"
ARF = "meta.AdaptiveRandomForest -j 1"
ARF_SQRT = f"{ARF} -o (sqrt(M)+1)"

# MOA's makers ship its jar inside their Python package.
PACKAGE = "capymoa==0.15.1"
JAR_SHA256 = "e7d7c3d533a4800bf2581f820d2c1e9310d70ff40b52fc1a742793eceb89a660"
FIRST_WARM_UP, LATER_WARM_UP = 3.0, 0.3  # seconds


def jar():
    path = CACHE / "moa.jar"
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            download = ["pip", "download", "-q", "--no-deps", "--only-binary=:all:", "-d", folder]
            subprocess.run([sys.executable, "-m", *download, PACKAGE], check=True)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                content = wheel.read("capymoa/jar/moa.jar")
        if hashlib.sha256(content).hexdigest() != JAR_SHA256:
            raise SystemExit(f"the jar in {PACKAGE} is not the one expected")
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return path


class Moa:
    def __init__(self, learner):
        runner = Path(__file__).with_name("Runner.java")
        self._java = subprocess.Popen(
            # This collector costs the learner's thread least. Its pauses are not in MOA's time.
            ["java", "-XX:+UseParallelGC", "-Xms1g", "-cp", jar(), runner, learner],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._stream = None
        self._warm_up = FIRST_WARM_UP

    def _ask(self, *words):
        print(*words, sep="\t", file=self._java.stdin, flush=True)
        return self._java.stdout.readline().split() or sys.exit("MOA stopped")

    def _load(self, stream):
        table = np.column_stack([stream.X, stream.y])
        categories = np.zeros(table.shape[1])
        for column in [*stream.nominal, -1]:
            categories[column] = np.nanmax(table[:, column]) + 1
        with tempfile.NamedTemporaryFile() as file:
            np.array([*table.shape, *categories], ">i4").tofile(file)
            table.astype(">f8").tofile(file)
            self._ask("load", file.name)
        self._stream = stream
        spent = 0.0
        while spent < self._warm_up:
            spent += float(self._ask("run", 0, 0, self._warm_up)[2])
        self._warm_up = LATER_WARM_UP

    def run(self, job, seconds=0):
        if job.stream is not self._stream:
            self._load(job.stream)
        rows, right, spent = map(float, self._ask("run", job.taught, job.delay, seconds))
        return Result(100 * right / (rows - job.taught), int(rows), spent)


learner = cache(Moa)
