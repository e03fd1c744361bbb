"""The sections of the comparison. Each yields the tables that it measured, by name."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import edge_ht
from edge_ht import generators
from edge_ht.models import MODEL_TYPES, create
from peers import anatomy, measures, moa, streams
from peers.protocol import (
    REGIMES,
    Result,
    Task,
    fastest,
    in_one_call,
    on_arrays,
    on_dicts,
    task,
    timed,
)
from peers.tables import AMOUNT, COUNT, FRACTION, PERCENT, POINTS, RATIO, table

# The peers' forests manage about a thousand rows a second, so these runs are few and short.
FOREST_STREAMS = ["electricity", "covertype", "gas_drift_partial", "shuttle", "sea", "rbf", "led"]
FOREST_ROWS = 3000
THREAD_ROWS = 20_000
GEOMETRIC = "geometric mean"


def real(names):
    return [name for name in names if name in streams.REAL]


def is_forest(kind):
    return "n_trees" in create(kind).get_params()


def trees(names):
    contenders = {
        "MOA": measures.moa_tree,
        "River": measures.river_tree,
        "LMHT": partial(measures.our_tree, "lmht"),
        "GAHT": partial(measures.our_tree, "gaht"),
    }
    scored = {
        "real": (real(names), contenders | {"River": measures.river_tree_at_best}),
        "generated": (
            [name for name in names if name in streams.GENERATED],
            {title: run for title, run in contenders.items() if title != "River"},
        ),
    }
    rows = {}
    for name in names:
        rates = [run(name).rate / 1000 for run in contenders.values()]
        ratios = [rate / max(rates[:2]) for rate in rates[2:]]
        rows[name] = [streams.load(name).X.shape[1], *rates, *ratios]
    columns = {"Features": COUNT, **dict.fromkeys(contenders, AMOUNT)}
    columns |= {"LMHT / faster peer": RATIO, "GAHT / faster peer": RATIO}
    yield "tree-speed", table("Thousand rows/s", columns, rows, GEOMETRIC)
    for group, (members, runs) in scored.items():
        if rows := {name: [run(name).accuracy for run in runs.values()] for name in members}:
            columns = dict.fromkeys(runs, PERCENT)
            yield f"tree-accuracy-{group}", table("Accuracy, %", columns, rows, "mean")


def calibration_error(name, regime):
    """The gap between confidence and accuracy, in ten bins, weighted by their rows."""
    (X, y, nominal), delay, taught = task(streams.load(name), regime)
    model = create("compact", nominal=nominal)
    labels = np.ma.masked_array(y, np.arange(len(y)) >= (taught or len(y)))
    answers, shares = model.test_then_train(X, labels, delay=delay, proba=True)
    scored = ~np.ma.getmaskarray(answers) & (np.arange(len(y)) >= taught)
    confidence, right = shares.max(axis=1)[scored], np.ma.getdata(answers == y)[scored]
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - right)
    return np.abs(gaps).sum() / len(right)


def compact(names):
    recorded = measures.recorded_arf()
    rows = {name: [] for name in real(names)}
    for name, row in rows.items():
        for regime in REGIMES:
            ours = on_arrays(partial(create, "compact"), task(streams.load(name), regime)).accuracy
            row += [ours, ours - recorded[name][regime]]
    columns = {}
    for regime in REGIMES:
        columns |= {regime.capitalize(): PERCENT, f"vs ARF, {regime}": POINTS}
    if rows:
        yield "compact-accuracy", table("Accuracy, %", columns, rows, "mean")
        errors = {name: [calibration_error(name, regime) for regime in REGIMES] for name in rows}
        columns = {regime.capitalize(): FRACTION for regime in REGIMES}
        yield "compact-spread", anatomy.spread(list(rows))
        yield "compact-calibration", table("Calibration error", columns, errors, "mean")
    rows = {}
    for name in [name for name in names if name in streams.GENERATED]:
        forest, ours = measures.our_forest(name), measures.our_tree("compact", name)
        rows[name] = [forest.accuracy, ours.accuracy, ours.accuracy - forest.accuracy]
    if rows:
        columns = {"Our ARF": PERCENT, "CompactGAHT": PERCENT, "Difference": POINTS}
        yield "compact-generated", table("Accuracy, %", columns, rows, "mean")
    rows = {}
    for name in real(names) or names:
        # A young forest is slower than a grown one, so both sides get the same rows.
        peer = measures.moa_forest(name)
        job = Task(streams.pick(streams.load(name), slice(peer.rows)))
        ours = fastest(partial(on_arrays, partial(create, "compact"), job)).rate
        rows[name] = [peer.rows, peer.rate, ours, ours / peer.rate]
    columns = {"Rows": COUNT, "MOA's ARF": AMOUNT, "CompactGAHT": AMOUNT, "Ratio": RATIO}
    yield "compact-speed", table("Rows/s", columns, rows, GEOMETRIC)


def predictors(_names):
    yield "predictors", anatomy.predictors()


def forests(names):
    from river.forest import ARFClassifier

    recorded = measures.recorded_arf()
    rows = {}
    for name in real(names):
        peer, ours = recorded[name]["in order"], measures.our_forest(name)
        rows[name] = [peer, ours.accuracy, ours.accuracy - peer, ours.rate]
    columns = {"MOA (recorded)": PERCENT, "ARF": PERCENT, "Difference": POINTS, "Rows/s": AMOUNT}
    if rows:
        yield "forest-accuracy", table("Accuracy, %", columns, rows, "mean")

    forest = partial(create, "arf", n_trees=100, max_features="sqrt", n_threads=1)
    rows = {}
    for name in [name for name in names if name in FOREST_STREAMS] or names:
        short = Task(streams.pick(streams.load(name), slice(FOREST_ROWS)))
        longer = Task(streams.pick(streams.load(name), slice(THREAD_ROWS)))
        river = partial(ARFClassifier, n_models=100, seed=1)
        peers = [
            moa.learner(moa.ARF_SQRT).run(short).rate,
            on_dicts(river, streams.as_dicts(short.stream)).rate,
        ]
        ours = fastest(partial(on_arrays, forest, short)).rate
        one, two = (
            fastest(partial(on_arrays, partial(forest, n_threads=n), longer, time.perf_counter))
            for n in (1, 2)
        )
        rows[name] = [*peers, ours, ours / max(peers), two.rate / one.rate]
    columns = dict.fromkeys(["MOA", "River", "ARF"], AMOUNT)
    columns |= {"ARF / faster peer": RATIO, "Two threads / one": RATIO}
    yield "forest-speed", table("Rows/s", columns, rows, GEOMETRIC)


def spam(_names):
    model = create("arf", n_trees=100, max_features="sqrt")
    right = seconds = most_bytes = 0
    for X, y in streams.spam_batches():
        answers, spent = timed(partial(model.test_then_train, X, y))
        right += (answers == y).sum()
        seconds += spent
        most_bytes = max(most_bytes, model.nbytes)
    seen = model.rows_learned
    row = [seen, X.shape[1], 100 * right / seen, seen / seconds, most_bytes / 2**20]
    columns = {"Rows": COUNT, "Features": COUNT, "Accuracy, %": PERCENT, "Rows/s": AMOUNT}
    yield "spam", table("ARF", columns | {"Most MiB": AMOUNT}, {"spam_corpus": row})


def dicts(names):
    rows = {}
    for name in names:
        pairs = streams.as_dicts(streams.load(name))
        river = measures.river_tree(name).rate
        pair = fastest(partial(on_dicts, edge_ht.LMHT, pairs)).rate
        single = fastest(partial(on_dicts, edge_ht.LMHT, pairs, in_one_call)).rate
        rows[name] = [river / 1000, pair / 1000, single / 1000, pair / river, single / river]
    columns = dict.fromkeys(["River", "LMHT, two calls", "LMHT, one call"], AMOUNT)
    columns |= {"Two calls / River": RATIO, "One call / River": RATIO}
    yield "dicts", table("Thousand rows/s", columns, rows, GEOMETRIC)


def best_seconds(function, clock=time.process_time):
    return fastest(lambda: Result(0, 1, timed(function, clock)[1]), seconds=0.1).seconds


def calls(_names):
    rows = {}
    for kind in MODEL_TYPES:
        for name in ("rbf", "hyperplane_wide"):
            stream = streams.load(name)
            X, y, _ = streams.pick(stream, slice(5000 if is_forest(kind) else None))
            model = create(kind, **({"n_threads": 1} if is_forest(kind) else {}))
            learn = timed(partial(model.partial_fit, X, y))[1]
            asked = [best_seconds(partial(ask, X)) for ask in (model.predict, model.predict_proba)]
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "model.eht"
                stored = [best_seconds(partial(use, path)) for use in (model.save, edge_ht.load)]
                size = path.stat().st_size
            rows[f"{type(model).__name__}, {X.shape[1]} features"] = [
                len(y),
                *(1e6 * seconds / len(y) for seconds in (learn, *asked)),
                size / 1024,
                *(1000 * seconds for seconds in stored),
            ]
    titles = [f"`{call}`, µs a row" for call in ("partial_fit", "predict", "predict_proba")]
    titles += ["File, KiB", "`save`, ms", "`load`, ms"]
    yield "calls", table("Model", {"Rows": COUNT} | dict.fromkeys(titles, AMOUNT), rows)

    learn = ".learn_one({'x': 1.0}, 'a')"
    programs = {
        "Python alone": "pass",
        "edge_ht": f"import edge_ht; edge_ht.CompactGAHT(){learn}",
        "River": f"from river import tree; tree.HoeffdingTreeClassifier(){learn}",
    }
    rows = {}
    for name, code in programs.items():
        start = partial(subprocess.run, [sys.executable, "-c", code], check=True)
        rows[name] = [1000 * best_seconds(start, time.perf_counter)]
    yield "start-up", table("Start, import and learn one row", {"ms": AMOUNT}, rows)


def scaling(_names):
    shapes = [(1, 10, 2), (10, 10, 2), (1, 100, 2), (1, 10, 20)]  # length, features, classes
    rows = {}
    for kind in MODEL_TYPES:
        count = 5000 if is_forest(kind) else 100_000
        costs = []
        for length, features, classes in shapes:
            job = Task(generators.rbf(count * length, features=features, classes=classes))
            costs.append(
                1e6 / fastest(partial(on_arrays, partial(create, kind), job), least=1).rate
            )
        ratios = [cost / costs[0] for cost in costs[1:]]
        rows[type(create(kind)).__name__] = [count, costs[0], *ratios]
    columns = {"Rows": COUNT, "µs a row": AMOUNT}
    columns |= {f"At 10x the {what}": RATIO for what in ("rows", "features", "classes")}
    yield "scaling", table("Model", columns, rows)
