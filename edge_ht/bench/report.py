"""The benchmark's results as text or Markdown."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import Any

from edge_ht.display import aligned

Rows = list[list[str]]
DISTURBING_LOAD = 0.1


def figure(value: float | None) -> str:
    """Three significant digits, with no exponent."""
    if value is None:
        return "-"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 or not rounded else f"{rounded:#.3g}"


def with_spread(runs: Sequence[float]) -> str:
    middle = median(runs)
    return f"{figure(middle)} ±{(max(runs) - min(runs)) / 2 / (middle or 1):.0%}"


def facts(results: dict[str, Any]) -> dict[str, str]:
    machine, energy, stream = results["machine"], results["energy"], results["stream"]
    software = f"{machine['system']}, Python {machine['python']}"
    celsius, throttling = results["celsius"], results["throttling"]
    clock = f" at up to {machine['max_mhz']} MHz" if machine["max_mhz"] else ""
    kind = f"measured by {energy['source']}" if energy["measured"] else "ESTIMATED, not measured"
    problem = {"Meter problem": energy["problem"]} if energy["problem"] else {}
    load = results["other_load"]
    warning = ", which disturbs these figures" if load > DISTURBING_LOAD else ""
    return {
        "Board": machine["board"] or "not named",
        "CPU": f"{machine['cores']} x {machine['cpu']}{clock}",
        "Memory": f"{machine['memory_bytes'] / 2**30:.1f} GiB",
        "Governor": machine["governor"] or "not reported",
        "Software": f"{software}, edge-ht {results['version']}",
        "Kernel": results["simd"],
        "Stream": "{name}: {rows:,} rows, {features} features, {classes} classes".format(**stream),
        "Energy": f"{kind}; covers {energy['covers']}",
        **problem,
        "Idle power": f"{figure(energy['idle_watts'])} W",
        "Other load": f"{load:.0%} of the CPU{warning}",
        "Temperature": "{start:.0f} °C at the start, {peak:.0f} °C at most".format(**celsius)
        if celsius
        else "not reported",
        "Throttling": "not reported" if throttling is None else ", ".join(throttling) or "none",
    }


def tables(results: dict[str, Any]) -> Iterator[tuple[str, Rows]]:
    models = results["models"]
    header = ["Model", "Rows", "Accuracy", "KiB", "Rows/s", "Median µs", "99th µs"]
    rows = [
        [
            model["name"],
            f"{model['rows']:,}",
            f"{model['accuracy']:.1%}",
            figure(model["model_bytes"] / 1024),
            with_spread(model["rows_per_s_runs"]),
            *map(figure, model["latency_us"].values()),
        ]
        for model in models
    ]
    runs = f"median and spread of {results['repeats']} runs"
    yield f"Test-then-train on one core ({runs}; µs are for one dict)", [header, *rows]

    rows = [
        [
            model["name"],
            with_spread(model["joules_per_million_rows_runs"]),
            figure(model["joules_per_million_rows_above_idle"]),
        ]
        for model in models
    ]
    kind = "measured" if results["energy"]["measured"] else "estimated"
    yield f"Joules per million rows ({kind})", [["Model", "Total", "Above idle"], *rows]

    rows = [
        [model["name"], figure(scalar), figure(vector), f"{vector / scalar:.1f}x"]
        for model in models
        if model["rows_per_s_by_kernel"]
        for scalar, vector in [model["rows_per_s_by_kernel"].values()]
    ]
    if rows:
        yield "Rows/s by kernel", [["Model", "scalar", results["simd"], "Gain"], *rows]

    rows = [
        [model["name"], str(count), figure(rate), f"{rate / model['rows_per_s']:.2f}x"]
        for model in models
        for count, rate in (model["rows_per_s_by_threads"] or {}).items()
    ]
    if rows:
        yield "Scaling with threads", [["Model", "Threads", "Rows/s", "Gain"], *rows]


def markdown_table(rows: Rows) -> str:
    header, *body = rows
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _page(results: dict[str, Any], head: str, show: Callable[[str, Rows], str]) -> str:
    return "\n\n".join([head, *(show(title, rows) for title, rows in tables(results))])


def as_text(results: dict[str, Any]) -> str:
    def show(title: str, rows: Rows) -> str:
        return "\n".join([title, *(f"  {line}" for line in aligned(rows))])

    head = "\n".join(f"{name:14}{text}" for name, text in facts(results).items())
    return _page(results, head, show)


def as_markdown(results: dict[str, Any]) -> str:
    def plain(text: str) -> str:
        """A file's name must not turn into markup."""
        return "".join(f"\\{c}" if c in "\\`*_[]<>&" else c for c in " ".join(text.split()))

    head = "\n".join(f"- **{name}**: {plain(text)}" for name, text in facts(results).items())
    return _page(results, head, lambda title, rows: f"### {title}\n\n{markdown_table(rows)}")
