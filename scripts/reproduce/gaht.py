"""Garcia-Martin et al. (2021): Green Accelerated Hoeffding Tree."""

from functools import cache, partial
from math import inf
from statistics import fmean, geometric_mean

from peers import streams
from peers.protocol import Task, fastest, on_arrays
from peers.tables import AMOUNT, PERCENT, POINTS, RATIO, table

from edge_ht import ARF, GAHT, LMHT, EnergyMeter, generators
from reproduce import runs

ROWS = 100_000
GENERATED = ["led", "sea", "agrawal", "random_tree", "rbf", "hyperplane", "waveform"]
OZA_BAG = partial(
    ARF,
    n_trees=10,
    max_features=1.0,
    poisson=1,
    detector="none",
    weighted_vote=False,
    grace_period=200,
    delta=1e-7,
)
# MOA's learners, and by how many points the paper's GAHT leads each on average.
RIVALS = {
    "HT": ("trees.HoeffdingTree", 2),
    "EFDT": ("trees.EFDT", 0.16),
    "OzaBag": ("meta.OzaBag", 0.38),
    "OzaBoost": ("meta.OzaBoost", -1.16),
}


@cache
def loaded():
    generated = {name: getattr(generators, name)(ROWS) for name in GENERATED}
    return generated | {name: streams.load(name) for name in ("electricity", "covertype")}


def against_moa():
    own = {"Our LMHT": LMHT, "Our OzaBag": OZA_BAG, "Our GAHT": GAHT}
    found = {
        name: {rival: runs.moa(learner, stream) for rival, (learner, _) in RIVALS.items()}
        | {title: runs.ours(make, stream) for title, make in own.items()}
        for name, stream in loaded().items()
    }
    rows = {name: [run.accuracy for run in row.values()] for name, row in found.items()}
    yield "gaht", table("Accuracy, %", dict.fromkeys([*RIVALS, *own], PERCENT), rows, "mean")

    rows = {}
    for rival, (_, published) in RIVALS.items():
        lead = fmean(row["Our GAHT"].accuracy - row[rival].accuracy for row in found.values())
        rows[rival] = [published, lead]
    yield "gaht-leads", table("GAHT's lead over", {"Published": POINTS, "Ours": POINTS}, rows)

    rows = {
        name: [run.nodes * (10 if "Oza" in title else 1) for title, run in row.items()]
        for name, row in found.items()
    }
    columns = dict.fromkeys([*RIVALS, *own], AMOUNT)
    yield "gaht-nodes", table("Nodes", columns, rows, "geometric mean")


def _cost(make):
    """Mean accuracy, and the geometric mean cost of a row: in joules, if there is a meter."""
    accuracies, costs = [], []
    for stream in loaded().values():
        results = []

        def run(results=results, job=Task(stream)):  # noqa: B008 (binds this turn's stream)
            results.append(on_arrays(make, job))
            return results[-1]

        with EnergyMeter() as meter:
            best = fastest(run, seconds=0.1)
        report = meter.report()
        rows = sum(result.rows for result in results)
        costs.append(report["joules"] / rows if report["measured"] else 1 / best.rate)
        accuracies.append(best.accuracy)
    return fmean(accuracies), 1e9 * geometric_mean(costs), "nJ" if report["measured"] else "CPU ns"


def energy():
    contenders = {"LMHT": LMHT, "OzaBag, 10 trees": OZA_BAG}
    for quiet in (0, 0.01, 0.5):
        for busy in (1, 2, 4, inf):
            contenders[f"GAHT, {quiet} and {busy}"] = partial(
                GAHT, deactivate_threshold=quiet, grow_fast_threshold=busy
            )
    found = {name: _cost(make) for name, make in contenders.items()}
    (_, tree, unit), (_, bag, _), *_ = found.values()
    rows = {
        name: [accuracy, cost, cost / tree, 100 * (1 - cost / bag)]
        for name, (accuracy, cost, _) in found.items()
    }
    columns = {"Accuracy, %": PERCENT, f"{unit} a row": AMOUNT, "Over LMHT": RATIO}
    yield "gaht-energy", table("Model, thresholds", columns | {"Under OzaBag, %": PERCENT}, rows)
