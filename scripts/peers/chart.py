"""The README's chart: mean accuracy against time per row, on the real streams."""

from functools import partial
from statistics import fmean, geometric_mean

from peers import measures

OURS, MOA, RIVER = "#0b6e4f", "#b5541c", "#2f5fa7"


def points(names):
    """Each contender's name, colour, microseconds a row, accuracy and where its label goes."""
    recorded = measures.recorded_arf()

    def moa_forest(name):
        return measures.moa_forest_sample(name)._replace(accuracy=recorded[name]["in order"])

    for label, colour, measure, above in [
        ("CompactGAHT\none tree, 1 MiB", OURS, partial(measures.our_tree, "compact"), False),
        ("GAHT", OURS, partial(measures.our_tree, "gaht"), True),
        ("LMHT", OURS, partial(measures.our_tree, "lmht"), False),
        ("ARF\n100 trees", OURS, measures.our_forest, False),
        ("MOA's tree", MOA, measures.moa_tree, True),
        ("MOA's ARF\n100 trees, timed on\neach stream's start", MOA, moa_forest, False),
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
