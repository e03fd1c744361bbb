"""edge-ht status: a daemon's counters and recent accuracy."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from edge_ht.cli._daemon import add_common
from edge_ht.daemon import control
from edge_ht.daemon.config import load_config
from edge_ht.daemon.report import key_figures, stopped_report
from edge_ht.daemon.store import Store
from edge_ht.display import shown


def add_arguments(parser: ArgumentParser) -> None:
    add_common(parser)


def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    report = control.ask(config.state_path, control.Status(arguments.key))
    if report is None:
        with Store(config.state_path, read_only=True) as store:
            report = {**stopped_report(config, store), **key_figures(config, store, arguments.key)}
    if arguments.json:
        print(json.dumps(report))
        return
    for title, text in _lines(report):
        print(f"{title:<10} {text}")


def _lines(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "daemon", f"{report['name']}, {'running' if report['running'] else 'stopped'}"
    for title in ("key", "problem", "notice"):
        if report.get(title):
            yield title, report[title]
    yield "learned", _rows(report["rows_learned"])
    if report["rows_scored"]:
        yield (
            "accuracy",
            "{accuracy:.1%} of the last {rows_scored:,} labels (majority {majority_accuracy:.1%}, "
            "repeating the last label {repeat_accuracy:.1%})".format(**report),
        )
        yield "recall", _figures(report["recall"], ".1%")
    if "key" not in report:
        yield from _daemon_lines(report)


def _daemon_lines(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    when = "" if report["running"] or not report["received"] else " in the last run"
    answered = f"{_rows(report['rows'])}; {report['rows_per_s']:,.1f} a second{when}"
    if (latency := report["latency_ms"]["median"]) is not None:
        answered += f", median latency {latency:.2f} ms"
    yield "answered", answered
    counts = ("received", "processed", "queued", "rejected", "dropped")
    yield "messages", _figures({name: report[name] for name in counts}, ",")
    if report["rejected"]:
        yield "rejected", _figures(report["rejected_by_reason"], ",")
    if any(report["labels"].values()) or report.get("rows_waiting"):
        yield (
            "labels",
            _figures({"waiting": report.get("rows_waiting", 0), **report["labels"]}, ","),
        )
    if report["rows_trimmed"]:
        yield "trimmed", f"{_rows(report['rows_trimmed'])} had new fields with no room in the model"
    if left_out := report.get("left_out"):
        yield "left out", ", ".join(f"{shown(name)} ({why})" for name, why in left_out.items())
    if report["drifts"]:
        yield "drifts", f"{report['drifts']:,}"
    energy = report["energy"]
    each = f", {energy['joules_per_row']:.3g} J a row" if energy["joules_per_row"] else ""
    how = f"measured by {energy['source']}" if energy["measured"] else "an estimate"
    yield "energy", f"{energy['joules']:,.1f} J{when}, {energy['watts']:.1f} W{each} ({how})"
    sizes = {"models": report.get("model_bytes"), "process": report["resident_bytes"]}
    if held := [f"{name} {size / 1024:,.0f} KiB" for name, size in sizes.items() if size]:
        yield "memory", ", ".join(held)
    for title, source in report.get("sources", {}).items():
        age = source["seconds_ago"]
        heard = "not heard yet" if age is None else f"heard {age:,.0f} s ago"
        yield "source", "; ".join(filter(None, [f"{title}: {heard}", source["problem"]]))
    if report.get("keys"):
        yield "keys", f"{report['keys']:,}"
    for row in report.get("worst_keys", ()):
        yield "worst", f"{shown(row['key'])}: {row['accuracy']:.1%} of {row['rows_scored']:,}"


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _figures(figures: dict[str, Any], style: str) -> str:
    return ", ".join(f"{shown(name)} {figure:{style}}" for name, figure in figures.items())
