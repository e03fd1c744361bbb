"""The manual's charts: accuracy against time per row, and against memory."""

from functools import partial
from statistics import fmean, geometric_mean

from peers import measures

OURS, MOA, RIVER = "#0b6e4f", "#b5541c", "#2f5fa7"


def points(names):
    """Each contender's name, colour, microseconds a row, accuracy and where its label goes."""
    for label, colour, measure, above in [
        ("CompactGAHT\none tree, 1 MiB", OURS, partial(measures.our_tree, "compact"), False),
        ("GAHT", OURS, partial(measures.our_tree, "gaht"), True),
        ("LMHT", OURS, partial(measures.our_tree, "lmht"), False),
        ("ARF\n100 trees", OURS, measures.our_forest, False),
        ("MOA's tree", MOA, measures.moa_tree, True),
        ("MOA's ARF\n100 trees", MOA, measures.moa_forest, False),
        ("River's tree", RIVER, measures.river_tree_at_best, False),
    ]:
        results = [measure(name) for name in names]
        microseconds = 1e6 / geometric_mean(result.rate for result in results)
        yield label, colour, microseconds, fmean(result.accuracy for result in results), above


def draw(names, path, machine):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    owners = {OURS: "edge_ht", MOA: "MOA", RIVER: "River"}
    for label, colour, microseconds, accuracy, above in points(names):
        axes.plot(microseconds, accuracy, "o", color=colour, ms=9, label=owners.pop(colour, None))
        axes.annotate(
            label,
            (microseconds, accuracy),
            xytext=(0, 8 if above else -9),
            textcoords="offset points",
            ha="center",
            va="bottom" if above else "top",
            color=colour,
        )
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.margins(0.14, 0.15)
    axes.set_xlabel("Microseconds to predict and learn one row (less is better)")
    axes.set_ylabel("Mean accuracy, %")
    axes.set_title(f"{len(names)} real streams, one core of {machine}", loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path)


def draw_budgets(budgets, leads, path):
    """`leads` maps each regime to each stream's points above MOA's ARF, at each budget."""
    import numpy as np
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), dpi=120, layout="constrained")
    panels = figure.subplots(1, len(leads), sharey=True)
    for axes, (regime, by_stream) in zip(panels, leads.items(), strict=True):
        colours = (f"C{number % 10}" if number < 10 else "gold" for number in range(len(by_stream)))
        for (name, values), colour in zip(by_stream.items(), colours, strict=True):
            axes.plot(budgets, values, color=colour, lw=1, label=name.partition("_")[0])
        axes.plot(budgets, np.mean([*by_stream.values()], axis=0), "ko-", lw=2.5, label="mean")
        axes.axhline(0, color="grey", ls="--", lw=1)
        axes.set_xscale("log", base=2)
        names = [f"{b >> 20} MiB" if b >> 20 else f"{b >> 10} KiB" for b in budgets]
        axes.set_xticks(budgets[::2], names[::2])
        axes.set_xlabel("max_bytes")
        axes.set_title(regime.capitalize(), loc="left", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    panels[0].set_ylabel("Points of accuracy above MOA's 100-tree ARF")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path)
