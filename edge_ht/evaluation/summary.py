"""An evaluation's report, for a person to read."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from edge_ht.display import aligned, listed, shown
from edge_ht.evaluation.prequential import Report
from edge_ht.values import ID, TIMESTAMP

_WIDTH = 100
_INDENT = 11
_MOST_CONFUSED_CLASSES = 12
_LONGEST_HEADING = 12
_FORMATS = {"csv": "CSV", "arff": "ARFF", "jsonl": "JSON"}
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_KINDS = {
    "number": "numbers",
    "category": "categories",
    "number and category": "numbers and words mixed",
}
_SHARES = {
    "accuracy": "accuracy",
    "majority_accuracy": "  always the majority class",
    "repeat_accuracy": "  repeat the last label",
}
_NUMBERS = {
    "kappa": "kappa",
    "kappa_m": "kappa-M",
    "kappa_t": "kappa-T",
    "log_loss": "log loss",
    "calibration_error": "calibration error",
}


def summary(report: Report) -> str:
    sections = [_reading(report), _scores(report), _classes(report), _cost(report)]
    return "\n\n".join("\n".join(lines) for lines in sections)


def _item(heading: str, text: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=heading.ljust(_INDENT),
        subsequent_indent=" " * _INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _items(heading: str, texts: Sequence[str]) -> list[str]:
    return [_item("" if index else heading, text) for index, text in enumerate(texts)]


def _grouped(values: dict[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, value in values.items():
        groups[value].append(name)
    return groups


def _reading(report: Report) -> list[str]:
    file, rows = report["file"], report["rows"]
    facts = [_FORMATS[file["format"]]]
    if file["format"] == "csv":
        facts.append(_SEPARATORS.get(file["separator"], f"separated by {file['separator']}"))
        facts += ["decimal commas"] * (file["decimal"] == ",")
        if file["header_line"] != 1:
            facts.append(
                f"header on line {file['header_line']}" if file["header_line"] else "no header"
            )
    label = f"{shown(file['label'])}: {listed(report['class_rows'])}"
    if unlabelled := rows - report["rows_scored"]:
        label += f" ({unlabelled:,} of the rows have none: predicted, not learned)"
    features = _grouped(file["features"]).items()
    left_out = _grouped(file["left_out"]).items()
    notes = file["notes"].copy()
    if "time" not in file and {ID, TIMESTAMP} & set(file["left_out"].values()):
        notes.append("if a column that was left out is a real feature, add --keep COLUMN")
    return [
        _item(
            "file", f"{file['name']}: {', '.join(facts)}, {rows:,} {'row' if rows == 1 else 'rows'}"
        ),
        _item("label", label),
        *_items("features", [f"{_KINDS[k]}: {listed(names)}" for k, names in features] or ["none"]),
        *_items("left out", [f"{listed(names)} ({reason})" for reason, names in left_out]),
        *_items("note", notes),
    ]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.2f} %"


def _scores(report: Report) -> list[str]:
    spans = {"all rows": report}
    if report["window"]["rows_scored"] < report["rows_scored"]:
        spans[f"last {report['window']['rows_scored']:,}"] = report["window"]
    rows = [["", *spans]]
    rows += [[title, *(_percent(s[key]) for s in spans.values())] for key, title in _SHARES.items()]
    rows += [
        [title, *("-" if span[key] is None else f"{span[key]:.3f}" for span in spans.values())]
        for key, title in _NUMBERS.items()
    ]
    remark = "The baselines get their labels late too; the rules behind kappa-M and kappa-T do not."
    return aligned(rows) + [remark] * bool(report["delay"])


def _classes(report: Report) -> list[str]:
    confusion: dict[str, dict[str, int]] = report["confusion"]
    headings = [f"as {shown(label)[:_LONGEST_HEADING]}" for label in confusion]
    rows = [["class", "rows", "recall", *headings, "no answer"]]
    for label, answers in confusion.items():
        total, counts = report["class_rows"][label], [n / report["folds"] for n in answers.values()]
        cells = [f"{count:,.0f}" for count in [*counts, abs(total - sum(counts))]]
        rows.append([shown(label), f"{total:,}", _percent(report["recall"][label]), *cells])
    return aligned([row[:3] for row in rows] if len(confusion) > _MOST_CONFUSED_CLASSES else rows)


def _cost(report: Report) -> list[str]:
    model = [
        report["model"],
        f"{report['model_bytes'] / 1024:,.0f} KiB",
        f"{report['simd']} kernel",
    ]
    if "keys" in report:
        model.append(f"one for each of {report['keys']:,} keys")
    if report["folds"] > 1:
        model.append(f"mean of {report['folds']} folds")
    if report["delay"]:
        model.append(f"labels {report['delay']:,} rows late")
    if "drifts" in report:
        model.append(f"{report['drifts']:,} drift events")
    seconds = report["seconds"]
    time = f"{_figure(seconds)} s, {report['rows_per_s']:,.0f} rows/s"
    time += f"; the model took {_figure(report['model_seconds'])} s"
    if report["parser_seconds"]:
        time += f" and the parser, alongside it, {_figure(report['parser_seconds'])} s"
    energy: dict[str, Any] = report["energy"]
    source = f"measured by {energy['source']}" if energy["measured"] else "an estimate"
    joules = f"{_figure(energy['joules'])} J, {_figure(1e6 * energy['joules_per_row'])} uJ a row"
    return [
        _item("model", ", ".join(model)),
        _item("time", time),
        _item("RAM-hours", f"{report['ram_hours']:.2g}"),
        _item("energy", f"{joules}; {source} ({energy['covers']})"),
    ]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value < 0.1 else f"{value:.3g}"
