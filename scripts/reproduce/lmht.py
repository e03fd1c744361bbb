"""Marron et al. (2017): the low-latency multi-threaded Hoeffding tree and its forest."""

import os
import time
from functools import partial

import numpy as np
from peers import ROOT, builds, streams
from peers.protocol import Task, fastest, on_arrays
from peers.tables import AMOUNT, PERCENT, POINTS, RATIO, table

from edge_ht import LMHT, LMHTForest, generators, simd
from edge_ht.generators import Stream
from reproduce import runs

ROWS = 1_000_000
SHORT_ROWS, SHORT_TREES = 20_000, 10  # what MOA gets
FOREST_TREES = 20
BINS = 10
TIMED_STREAMS = ["electricity", "covertype", "sea", "rbf"]

# Each stream, and the accuracy of MOA and LMHT as a tree (Table III) and a forest (Table VI).
# The paper gives no settings for its generators, so these are guesses.
_RBF = partial(generators.rbf, ROWS, classes=5)
STREAMS = {
    "covertype": (partial(runs.real, "covertype"), (73.18, 73.16), (85.34, 86.37)),
    "electricity": (partial(runs.real, "electricity"), (79.14, 79.14), (82.41, 82.12)),
    "h2": (partial(generators.ARF_PAPER["hyper"], ROWS), (78.03, 78.03), (83.18, 82.48)),
    "l1": (partial(generators.ARF_PAPER["led_g"], ROWS), (68.58, 68.40), (68.68, 68.18)),
    "r1": (_RBF, (82.04, 82.98), (86.35, 87.39)),
    "r2": (partial(_RBF, speed=1e-4), (43.71, 45.86), (65.96, 68.04)),
    "r3": (partial(_RBF, speed=1e-3), (31.58, 32.24), (40.61, 45.05)),
    "s1": (partial(generators.ARF_PAPER["sea_a"], ROWS), (85.81, 85.85), (86.49, 86.54)),
}


def binarised(stream):
    """A number becomes a bit for each border between equal bins. Bits stay as they are."""
    columns = []
    for values in stream.X.T:
        borders = np.linspace(values.min(), values.max(), BINS + 1)[1:-1]
        columns += [values > at for at in ([0.5] if np.isin(values, [0, 1]).all() else borders)]
    return Stream(np.array(columns).T.astype(float, order="C"), stream.y, [])


def _against_moa(which, learner, short_model, model):
    columns = dict.fromkeys(["MOA, published", "LMHT, published", "Ours"], PERCENT)
    columns |= {"Gap": POINTS}
    for form in ("bits", "raw"):
        columns |= {f"MOA, short, {form}": PERCENT, f"Ours, short, {form}": PERCENT}
    rows = {}
    for name, (load, *published) in STREAMS.items():
        stream = load()
        own = runs.ours(model, binarised(stream)).accuracy
        rows[name] = [*published[which], own, own - published[which][1]]
        raw = runs.first(stream, SHORT_ROWS)
        bits = binarised(raw)
        nominal_bits = bits._replace(nominal=list(range(bits.X.shape[1])))
        for theirs, ours in [(nominal_bits, bits), (raw, raw)]:
            rows[name] += [
                runs.moa(learner, theirs).accuracy,
                runs.ours(short_model, ours).accuracy,
            ]
    return table("Accuracy, %", columns, rows, "mean")


def tree():
    yield "lmht-tree", _against_moa(0, "trees.HoeffdingTree", LMHT, LMHT)


def forest():
    learner = f"meta.LeveragingBag -s {SHORT_TREES} -l trees.RandomHoeffdingTree"
    short, full = (partial(LMHTForest, n_trees=n) for n in (SHORT_TREES, FOREST_TREES))
    yield "lmht-forest", _against_moa(1, learner, short, full)


def rates():
    """Rows a second of whichever build and kernel this process has."""
    found = {}
    for name in TIMED_STREAMS:
        job = Task(streams.load(name))
        for model, make in [("tree", LMHT), ("forest", partial(LMHTForest, n_trees=SHORT_TREES))]:
            found[f"{model}, {name}"] = fastest(partial(on_arrays, make, job)).rate
    return dict(sorted(found.items(), reverse=True))


def parts():
    with builds.built_with("-DEHT_LINE_LEVELS=1") as copy:
        unpacked = builds.call_in(copy, rates)
    whole = builds.call_in(ROOT, rates)
    scalar = builds.call_in(ROOT, rates, EDGE_HT_SIMD="scalar")
    columns = {"Rows/s": AMOUNT, "Over one node a line": RATIO, f"{simd()} over scalar": RATIO}
    rows = {key: [rate, rate / unpacked[key], rate / scalar[key]] for key, rate in whole.items()}
    yield "lmht-parts", table("Model, stream", columns, rows, "geometric mean")


def threads():
    cores = sorted(os.sched_getaffinity(0))
    counts = sorted({len(cores), *(n for n in (1, 2, 4, 8, 16) if n < len(cores))})
    rows = {}
    for name in TIMED_STREAMS:
        job = Task(streams.pick(streams.load(name), slice(SHORT_ROWS)))
        makers = [partial(LMHTForest, n_threads=n, cores=cores if n > 1 else None) for n in counts]
        one, *more = (fastest(partial(on_arrays, m, job, time.perf_counter)).rate for m in makers)
        rows[name] = [one, *(rate / one for rate in more)]
    columns = {"Rows/s, one thread": AMOUNT} | {f"{n} threads": RATIO for n in counts[1:]}
    yield "lmht-threads", table("100 trees", columns, rows, "geometric mean")
