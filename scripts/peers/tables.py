"""Markdown tables whose last row sums up the others."""

from collections.abc import Callable
from statistics import fmean, geometric_mean
from typing import NamedTuple

from edge_ht.bench.report import figure, markdown_table


class Kind(NamedTuple):
    show: Callable[[float], str]
    average: Callable[[list[float]], float] | None


PERCENT = Kind("{:.2f}".format, fmean)
FRACTION = Kind("{:.3f}".format, fmean)
POINTS = Kind("{:+.2f}".format, fmean)
AMOUNT = Kind(figure, geometric_mean)
RATIO = Kind(lambda value: f"{figure(value)}x", geometric_mean)
COUNT = Kind("{:,}".format, None)


def table(corner, columns, rows, summary=None):
    """`columns` maps titles to kinds, and `rows` maps names to their values."""
    kinds = list(columns.values())
    lines = [[corner, *columns]]
    for name, values in rows.items():
        lines.append([name, *(kind.show(v) for kind, v in zip(kinds, values, strict=True))])
    if summary:
        averages = [
            f"**{kind.show(kind.average(values))}**" if kind.average else ""
            for kind, values in zip(kinds, zip(*rows.values(), strict=True), strict=True)
        ]
        lines.append([f"**{summary}**", *averages])
    return markdown_table(lines)
