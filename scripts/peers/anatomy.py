"""How CompactGAHT's accuracy depends on its settings, its memory and each of its predictors."""

from contextlib import ExitStack
from functools import partial
from itertools import product
from math import nan
from statistics import fmean, geometric_mean

from edge_ht import CompactGAHT
from edge_ht.errors import InputError
from peers import ROOT, builds, chart, measures, streams
from peers.protocol import REGIMES, Task, fastest, on_arrays, task
from peers.tables import PERCENT, POINTS, table

BUDGETS = [32 << 10 << step for step in range(9)]
BUDGET_CHART = ROOT / "docs/images/accuracy-and-memory.png"
TIMING_ROUNDS = 3


def lead(name, regime, **arguments):
    """Points above MOA's ARF; NaN if the budget cannot hold the stream's features and classes."""
    try:
        found = on_arrays(partial(CompactGAHT, **arguments), task(streams.load(name), regime))
    except InputError:
        return nan
    return found.accuracy - measures.recorded_arf()[name][regime]


def nearby_leads(names, regime):
    """The mean lead under settings near the defaults. Any one of them has some luck in it."""
    return [
        fmean(lead(name, regime, grace_period=grace, tau=tau) for name in names)
        for grace, tau in product((72, 80, 88), (0.16, 0.18, 0.2))
    ]


def spread(names):
    found = {regime.capitalize(): nearby_leads(names, regime) for regime in REGIMES}
    rows = {regime: [min(leads), fmean(leads), max(leads)] for regime, leads in found.items()}
    return table("Mean lead, in points", dict.fromkeys(["Least", "Mean", "Most"], POINTS), rows)


def draw_budgets():
    leads = {
        regime: {
            name: [lead(name, regime, max_bytes=budget) for budget in BUDGETS]
            for name in streams.REAL
        }
        for regime in ("in order", "shuffled")
    }
    chart.draw_budgets(BUDGETS, leads, BUDGET_CHART)


def mean_leads():
    return [fmean(nearby_leads(streams.REAL, regime)) for regime in REGIMES]


def seconds_a_row():
    jobs = [Task(streams.load(name)) for name in streams.REAL]
    return [1 / fastest(partial(on_arrays, CompactGAHT, job), 0.1).rate for job in jobs]


def predictors():
    """Each predictor against a build without it. The builds take turns at being timed."""
    with ExitStack() as stack:
        folders = [ROOT]
        for lane in range(len(CompactGAHT.predictors)):
            folders.append(stack.enter_context(builds.built_with(f"-DEHT_WITHOUT={1 << lane}")))
        whole, *leads = (builds.call_in(folder, mean_leads) for folder in folders)
        rounds = [
            [builds.call_in(folder, seconds_a_row) for folder in folders]
            for _ in range(TIMING_ROUNDS)
        ]
    cost, *costs = (
        geometric_mean(map(min, *each_round)) for each_round in zip(*rounds, strict=True)
    )
    rows = {
        name: [*(a - b for a, b in zip(whole, without, strict=True)), 100 * (1 - seconds / cost)]
        for name, without, seconds in zip(CompactGAHT.predictors, leads, costs, strict=True)
    }
    columns = {regime.capitalize(): POINTS for regime in REGIMES} | {"Share of time, %": PERCENT}
    return table("Points gained by the", columns, rows)
