"""The benchmark's results as a picture."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from edge_ht.bench.report import figure as three_digits


def draw(results: dict[str, Any], path: Path) -> None:
    models = results["models"]
    energy = "measured" if results["energy"]["measured"] else "estimated"
    panels = {
        "Rows per second": [model["rows_per_s"] for model in models],
        "Median µs for one dict": [model["latency_us"]["median"] for model in models],
        f"J per million rows ({energy})": [model["joules_per_million_rows"] for model in models],
        "Accuracy, %": [100 * model["accuracy"] for model in models],
    }
    names = [f"{model['name']}\n{model['rows']:,} rows" for model in models]
    colours = ["#2f5fa7" if name.startswith("River") else "#0b6e4f" for name in names]
    figure = Figure(figsize=(12, 1.3 + 0.5 * len(models)), dpi=120, layout="constrained")
    for axes, (title, values) in zip(
        figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True
    ):
        bars = axes.barh(names, values, color=colours, log="Accuracy" not in title)
        axes.bar_label(bars, [three_digits(value) for value in values], padding=3)
        axes.set_title(title, fontsize=10)
        axes.margins(x=0.35)
        axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    machine = results["machine"]
    figure.suptitle(
        f"{machine['board'] or machine['cpu']}, one core, {results['simd']} kernel:"
        f" {results['stream']['name']}",
        parse_math=False,
    )
    figure.savefig(path)
