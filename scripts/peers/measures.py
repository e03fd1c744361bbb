"""Each measurement is made once a run, whichever sections ask for it."""

import csv
from functools import cache, partial
from pathlib import Path

from edge_ht.models import create
from peers import moa, streams
from peers.protocol import REGIMES, Task, fastest, on_arrays, on_dicts, task

RECORDED_ARF = Path(__file__).with_name("moa_arf_accuracy.csv")
arf_seconds = 0.0  # the most for each stream; 0 runs it to its end


@cache
def our_tree(kind, name):
    job = Task(streams.load(name))
    return fastest(lambda: on_arrays(partial(create, kind), job))


@cache
def our_forest(name):
    return on_arrays(partial(create, "arf", n_threads=1), Task(streams.load(name)))


@cache
def moa_tree(name):
    return fastest(lambda: moa.learner(moa.TREE).run(Task(streams.load(name))))


@cache
def river_tree(name):
    from river.tree import HoeffdingTreeClassifier

    rows = streams.as_dicts(streams.load(name))
    return fastest(lambda: on_dicts(HoeffdingTreeClassifier, rows))


@cache
def river_tree_at_best(name):
    """The compiled tree's speed, with the accuracy of declaring categories if that is higher."""
    from river.tree import HoeffdingTreeClassifier

    stream, compiled = streams.load(name), river_tree(name)
    if not stream.nominal:
        return compiled
    nominal = [f"x{column}" for column in stream.nominal]
    tree = partial(HoeffdingTreeClassifier, nominal_attributes=nominal)
    declared = on_dicts(tree, streams.as_dicts(stream))
    return compiled._replace(accuracy=max(compiled.accuracy, declared.accuracy))


@cache
def moa_forest(name):
    return moa.learner(moa.ARF).run(Task(streams.load(name)), arf_seconds)


def recorded_arf():
    with RECORDED_ARF.open() as file:
        return {
            row["stream"]: {regime: float(row[regime]) for regime in REGIMES}
            for row in csv.DictReader(file)
        }


def record_arf(names):
    recorded = recorded_arf()
    for name in names:
        for regime in REGIMES:
            result = moa.learner(moa.ARF).run(task(streams.load(name), regime))
            recorded[name][regime] = round(result.accuracy, 1)
            print(f"{name}, {regime}: {result.accuracy:.2f} % at {result.rate:,.0f} rows/s")
        with RECORDED_ARF.open("w") as file:
            writer = csv.DictWriter(file, ["stream", *REGIMES], lineterminator="\n")
            writer.writeheader()
            writer.writerows({"stream": stream, **row} for stream, row in recorded.items())
