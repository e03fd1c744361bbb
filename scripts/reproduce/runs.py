"""One learner on one stream: ours through edge_ht.evaluate, MOA's through its own tasks."""

import hashlib
import json
import math
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peers import moa as peer
from peers import streams
from peers.tables import Kind

import edge_ht
from edge_ht.generators import Stream
from reproduce import CACHE


class Run(NamedTuple):
    accuracy: float  # percent, as are the kappas
    kappa_m: float
    kappa_t: float
    seconds: float  # of CPU
    ram_hours: float
    nodes: float  # of one tree, on average


def optional(kind):
    """For a column of published figures with gaps, which are NaN."""
    return Kind(lambda value: "" if math.isnan(value) else kind.show(value), None)


def real(name):
    """A whole stream from EDGE_HT_DATA."""
    parts = []
    for block in edge_ht.read(streams.data_file(name)).blocks():
        parts.append((np.array(block.values), np.array(block.codes)))
    return Stream(*map(np.concatenate, zip(*parts, strict=True)), list(block.words))


def first(stream, rows):
    return streams.pick(stream, slice(rows))


def ours(make, stream, **protocol):
    model = make(nominal=stream.nominal)
    report = edge_ht.evaluate(model, stream.X, stream.y, progress=False, **protocol)
    cpu_share = report["cpu_seconds"] / report["seconds"] / report["folds"]
    return Run(
        *(100 * report[name] for name in ("accuracy", "kappa_m", "kappa_t")),
        report["seconds"] * cpu_share,
        report["ram_hours"] * cpu_share,
        model.n_nodes / getattr(model, "n_trees", 1),
    )


@cache
def _java():
    """MOA measures its models through an agent, whose class is in its jar."""
    agent = CACHE / "sizeof.jar"
    with zipfile.ZipFile(agent, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Premain-Class: sizeof.agent.SizeOfAgent\n")
    packages = ["lang", "util", "util.concurrent", "util.concurrent.atomic"]
    return subprocess.Popen(
        [
            *("java", "-XX:+UseSerialGC", "-Xms1g", f"-javaagent:{agent}", "-cp", peer.jar()),
            *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in packages),
            Path(__file__).with_name("Tasks.java"),
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _write_arff(stream, file):
    import pandas as pd

    table = pd.DataFrame(stream.X).assign(label=stream.y)
    file.write("@relation rows\n")
    for column in table:
        kind = "numeric"
        if column in [*stream.nominal, "label"]:
            table[column] = table[column].astype(int)
            kind = "{" + ",".join(map(str, range(table[column].max() + 1))) + "}"
        file.write(f"@attribute c{column} {kind}\n")
    file.write("@data\n")
    table.to_csv(file, header=False, index=False, na_rep="?", float_format="%.9g")
    file.flush()


def moa(learner, stream, delay=0):
    """Results are kept in the cache, by the task and the rows."""
    task = "EvaluatePrequential" if not delay else f"EvaluatePrequentialDelayed -k {delay} -p 0"
    task += f" -l ({learner}) -e BasicClassificationPerformanceEvaluator -f 100000000"
    digest = hashlib.sha256(f"{peer.PACKAGE} {task} {stream.nominal}".encode())
    digest.update(stream.X.tobytes() + stream.y.tobytes())
    path = CACHE / f"{digest.hexdigest()[:20]}.json"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", suffix=".arff") as file:
            _write_arff(stream, file)
            print(f"{task} -s (ArffFileStream -f {file.name})", file=_java().stdin, flush=True)
            words = _java().stdout.readline().strip().split("\t")
        if len(words) < 2:
            sys.exit(f"MOA stopped on {task}")
        path.write_text(json.dumps(dict(zip(words[::2], map(float, words[1::2]), strict=True))))
    found = json.loads(path.read_text())
    return Run(
        found["classifications correct (percent)"],
        found["Kappa M Statistic (percent)"],
        found["Kappa Temporal Statistic (percent)"],
        found["evaluation time (cpu seconds)"],
        found["model cost (RAM-Hours)"],
        found.get("tree size (nodes)", found.get("[avg] tree size (nodes)", math.nan)),
    )
