"""Draws an evaluation's curve."""

import math
import os
from bisect import bisect_right
from pathlib import Path
from typing import Any

from edge_ht.errors import InputError
from edge_ht.evaluation.curve import Curve, Point

_MODEL, _RULE, _OTHER_RULE, _DRIFT = "#0b62a4", "#7f7f7f", "#d99000", "#c0392b"
_LEAST_WINDOWS = 10  # a short stream gets a window small enough to show something
_MOST_WINDOWS = 50  # and a long one a window large enough to read


def check_can_plot(path: str | os.PathLike[str]) -> None:
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise InputError("plotting needs matplotlib: pip install matplotlib") from None
    formats = FigureCanvasBase.get_supported_filetypes()
    if Path(path).suffix[1:].lower() not in formats:
        raise InputError(f"{path}: a plot's name must end in .png, .svg or .pdf")


def plot(curve: Curve, path: str | os.PathLike[str], title: str, window: int) -> None:
    check_can_plot(path)
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

    drifts = curve.drifts()
    figure = Figure(figsize=(9, 6 if drifts else 5), dpi=120, layout="constrained")
    heights = [3, 1, 1] if drifts else [3, 1]
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    figure.suptitle(title, parse_math=False)

    _draw_accuracy(panels[0], curve.points, window)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    points = curve.points[1:]
    unit, size = ("MiB", 1 << 20) if points[-1].model_bytes >= 2 << 20 else ("KiB", 1 << 10)
    panels[1].plot([p.row for p in points], [p.model_bytes / size for p in points], color=_MODEL)
    panels[1].set_ylabel(f"model, {unit}")
    panels[1].set_ylim(0, 1.1 * max(point.model_bytes for point in points) / size)
    if drifts:
        rows, counts = zip(*drifts, strict=True)
        panels[2].vlines(rows, 0, counts, color=_DRIFT)
        panels[2].set_ylabel("drift events")
        panels[2].set_ylim(bottom=0)
        panels[2].yaxis.get_major_locator().set_params(integer=True, nbins=3)
    panels[-1].set_xlabel("row")
    panels[-1].set_xlim(0, points[-1].row)
    panels[-1].xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    for panel in panels:
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    figure.align_ylabels()
    figure.savefig(path)


def _draw_accuracy(panel: Any, points: list[Point], window: int) -> None:
    rows = [point.row for point in points]
    window = max(min(window, rows[-1] // _LEAST_WINDOWS), rows[-1] // _MOST_WINDOWS, 1)
    starts = [points[max(bisect_right(rows, row - window) - 1, 0)] for row in rows]

    def line(field: str, since: list[Point], label: str, **style: Any) -> None:
        shares = [
            (getattr(b, field) - getattr(a, field)) / (b.scored - a.scored)
            if b.scored > a.scored
            else math.nan
            for a, b in zip(since, points, strict=True)
        ]
        panel.plot(rows, shares, label=label, **style)

    span = rows[-1] - starts[-1].row
    line("right", starts, f"model, last {span:,} rows", color=_MODEL, zorder=3)
    line("right", points[:1] * len(points), "model, so far", color=_MODEL, linestyle="--")
    line("repeat_right", starts, "repeat the last label", color=_OTHER_RULE, linewidth=0.9)
    line("majority_right", starts, "majority class", color=_RULE, linewidth=0.9)
    panel.set_ylabel("accuracy")
    panel.set_ylim(max(panel.get_ylim()[0], 0), 1.005)
    panel.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)
