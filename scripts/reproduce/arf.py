"""Gomes et al. (2017): Adaptive random forests for evolving data stream classification."""

from functools import cache, partial
from math import nan, sqrt
from statistics import geometric_mean

from peers.protocol import Task, on_arrays
from peers.tables import AMOUNT, PERCENT, POINTS, RATIO, Kind, table

from edge_ht import ARF, generators
from reproduce import runs

ROWS = 1_000_000
SHORT_ROWS, SHORT_TREES = 20_000, 10  # what MOA gets
DELAY, DELAYED_TREES = 1000, 20
REAL = {"elec": "electricity", "covt": "covertype", "gmsc": "gmsc", "kdd99": "kdd99_10pct"}

# Accuracy at once (Table 5) and with delayed labels (Table 8).
PUBLISHED = {
    "led_a": (73.72, 73.57),
    "led_g": (72.87, 72.76),
    "sea_a": (89.66, 89.57),
    "sea_g": (89.24, 89.17),
    "agr_a": (89.75, 89.58),
    "agr_g": (84.54, 84.48),
    "rtg": (93.91, 93.85),
    "rbf_m": (86.02, 83.45),
    "rbf_f": (72.36, 29.12),
    "hyper": (85.16, 84.85),
    "elec": (88.54, 75.36),
    "covt": (92.32, 83.79),
    "gmsc": (93.55, 93.55),
    "kdd99": (99.97, 98.72),
}
# Tables 6, 7 and 3.
KAPPAS = {"elec": (73.00, 21.86), "covt": (85.00, -55.59), "gmsc": (3.51, 48.29)}
SECONDS = {"elec": 73, "covt": 1231}

# Each variant's arguments, and its accuracy in Table 2 on VARIANT_STREAMS.
VARIANT_STREAMS = ["agr_a", "rbf_m", "elec"]
VARIANTS = {
    "moderate": ({}, (89.75, 86.02, 88.54)),
    "fast": ({"detector": "fast"}, (89.98, 86.19, 89.44)),
    "PHT": ({"detector": "page-hinkley"}, (89.30, 85.18, 87.04)),
    "noBkg": ({"background_trees": False}, (89.75, 86.05, 88.60)),
    "stdRF": ({"detector": "none", "weighted_vote": False}, (79.88, 74.96, 85.81)),
    "maj": ({"weighted_vote": False}, (89.60, 86.01, 88.50)),
}
SCIENTIFIC = Kind("{:.1e}".format, geometric_mean)


_real = cache(runs.real)


def load(name, rows=ROWS):
    return runs.first(_real(REAL[name]), rows) if name in REAL else generators.ARF_PAPER[name](rows)


def subset(stream):
    """The paper drew round(sqrt(M)) + 1 features, but its code never observed the last."""
    return round(sqrt(stream.X.shape[1]))


def our_forest(stream, n_trees, *, folds=1, delay=0, **variant):
    arguments = {"max_features": subset(stream), "detector": "moderate", **variant}
    make = partial(ARF, n_trees=n_trees, **arguments)
    # Like MOA, on_arrays takes the first class as the answer until a label arrives.
    return on_arrays(make, Task(stream, delay)) if delay else runs.ours(make, stream, folds=folds)


def short_runs(name, delay=0, moa_options=""):
    stream = load(name, SHORT_ROWS)
    learner = (
        f"meta.AdaptiveRandomForest -s {SHORT_TREES} -j 1 -o (Specified m (integer value))"
        f" -m {subset(stream)} -x (ADWINChangeDetector -a 1e-5) -p (ADWINChangeDetector -a 1e-4)"
    )
    return runs.moa(learner + moa_options, stream, delay), our_forest(
        stream, SHORT_TREES, delay=delay
    )


def accuracy_table(published, full, short):
    columns = {"Published": PERCENT, "Ours": PERCENT, "Gap": POINTS}
    columns |= {"MOA, short": PERCENT, "Ours, short": PERCENT, "Gap, short": POINTS}
    rows = {}
    for name, run in full.items():
        pairs = [(published[name], run.accuracy), [each.accuracy for each in short[name]]]
        rows[name] = [value for other, own in pairs for value in (other, own, own - other)]
    return table("Accuracy, %", columns, rows, "mean")


def immediate():
    short = {name: short_runs(name) for name in PUBLISHED}
    full = {
        name: our_forest(load(name), 100, folds=10 if name == "elec" else 1) for name in PUBLISHED
    }
    yield "arf", accuracy_table({name: both[0] for name, both in PUBLISHED.items()}, full, short)

    columns, kappas, costs = {}, {}, {}
    for kappa in ("M", "T"):
        columns[f"Kappa-{kappa}, published"] = runs.optional(PERCENT)
        columns |= {f"{kappa}, {who}": PERCENT for who in ("ours", "MOA short", "ours short")}
    for name, run in full.items():
        trio, (m, t) = (run, *short[name]), KAPPAS.get(name, (nan, nan))
        kappas[name] = [m, *(each.kappa_m for each in trio), t, *(each.kappa_t for each in trio)]
        peer, own = short[name]
        costs[name] = [SECONDS.get(name, nan), run.seconds, run.ram_hours]
        costs[name] += [peer.seconds, own.seconds, peer.ram_hours / own.ram_hours]
    yield "arf-kappas", table("%", columns, kappas)
    columns = {"Published, s": runs.optional(AMOUNT), "Ours, s": AMOUNT, "RAM-hours": SCIENTIFIC}
    columns |= {"MOA short, s": AMOUNT, "Ours short, s": AMOUNT, "RAM-hours, MOA / ours": RATIO}
    yield "arf-costs", table("CPU time", columns, costs, "geometric mean")


def splits():
    """Whether the gaps on nominal features come from splitting on one value at a time."""
    binary = " -l (ARFHoeffdingTree -e 2000000 -g 50 -c 0.01 -b)"
    rows = {}
    for name in ["agr_a", "agr_g", "rtg"]:
        runs_made = [short_runs(name)[0], *short_runs(name, moa_options=binary)]
        rows[name] = [run.accuracy for run in runs_made]
    columns = dict.fromkeys(["MOA", "MOA, binary splits", "Ours"], PERCENT)
    yield "arf-splits", table("Accuracy, %, short", columns, rows)


def delayed():
    short = {name: short_runs(name, DELAY) for name in PUBLISHED}
    full = {name: our_forest(load(name), DELAYED_TREES, delay=DELAY) for name in PUBLISHED}
    published = {name: both[1] for name, both in PUBLISHED.items()}
    yield "arf-delayed", accuracy_table(published, full, short)


def variants():
    loaded = [load(name) for name in VARIANT_STREAMS]
    columns = {
        f"{name}, {who}": PERCENT for name in VARIANT_STREAMS for who in ("published", "ours")
    }
    rows = {}
    for variant, (arguments, published) in VARIANTS.items():
        found = [our_forest(stream, SHORT_TREES, **arguments).accuracy for stream in loaded]
        rows[variant] = [value for pair in zip(published, found, strict=True) for value in pair]
    yield "arf-variants", table("Accuracy, %", columns, rows)


def sweep():
    sizes = [10, 30, 100]
    rows = {}
    for name in ["agr_g", "rtg", "covt", "gmsc", "kdd99"]:
        stream = load(name, SHORT_ROWS)
        width = stream.X.shape[1]
        for count in sorted({2, subset(stream) + 1, round(0.6 * width), width}):
            label = f"{name}, {count} of {width}"
            rows[label] = [our_forest(stream, n, max_features=count).accuracy for n in sizes]
    yield "arf-sweep", table("Features", {f"{n} trees": PERCENT for n in sizes}, rows)
