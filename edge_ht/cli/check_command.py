"""edge-ht check: is the file right, does everything in it answer, and what would be learned?"""

import argparse
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from edge_ht.daemon.compatibility import check_against_store
from edge_ht.daemon.config import Config, load_config
from edge_ht.daemon.database import StoreError
from edge_ht.daemon.learner import read_checkpoint, starting_model
from edge_ht.daemon.probe import Heard, Probe
from edge_ht.daemon.store import Store
from edge_ht.energy import EnergyMeter
from edge_ht.errors import EdgeHTError, InputError
from edge_ht.models import Model

_MOST_VALUES_SHOWN = 8


class Finding(msgspec.Struct):
    result: Literal["ok", "warning", "failed"]
    subject: str
    detail: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG")
    parser.add_argument(
        "--seconds", type=float, default=5, help="how long to listen at most (default: 5)"
    )
    parser.add_argument("--rows", type=int, default=3, help="how many rows to show (default: 3)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.seconds > 0 and arguments.rows > 0):
        raise InputError("--seconds and --rows must be above 0")
    config = load_config(arguments.config)
    logging.disable(logging.WARNING)  # each problem is reported once, below
    probe = Probe(config, arguments.rows)
    with EnergyMeter(config.energy) as meter:
        probe.listen(arguments.seconds)
    energy = meter.report()

    findings = [Finding("ok", "file", str(config.path)), _state_directory(config.state_path)]
    findings += _model_and_outputs(config, probe)
    if config.mqtt:
        address = "{}:{}".format(*config.mqtt.address)
        if probe.broker_problem:
            findings.append(Finding("failed", "broker", f"{address}: {probe.broker_problem}"))
        else:
            findings.append(Finding("ok", "broker", address))
    findings += [_source(f"source {title}", heard) for title, heard in probe.sources.items()]
    findings += _labels(config, probe)
    findings += _unmatched_names(config, probe)
    if energy["problem"]:
        result: Any = "warning" if config.energy.meter == "auto" else "failed"
        findings.append(Finding(result, "meter", f"{energy['problem']}; energy is estimated"))
    else:
        detail = f"{energy['source']}, {energy['watts']:.1f} W for {energy['covers']}"
        findings.append(Finding("ok", "meter", detail))

    is_ok = all(finding.result != "failed" for finding in findings)
    left_out = _left_out(config, probe)
    if arguments.json:
        print(_json({"ok": is_ok, "checks": findings, "rows": probe.rows, "left_out": left_out}))
        return 0 if is_ok else 1
    for finding in findings:
        print(_printable(f"{finding.result:<8}{finding.subject}: {finding.detail}"))
    if left_out:
        reasons = ", ".join(f"{name} ({reason})" for name, reason in left_out.items())
        print(_printable(f"Not features: {reasons}"))
    print("Rows as the model would see them:" if probe.rows else "No row was made in this time.")
    for row in probe.rows:
        key = f"{row.key}: " if row.key else ""
        label = "" if row.label is None else f" -> {row.label}"
        print(_printable(f"  {key}{_json(row.x)}{label}"))
    return 0 if is_ok else 1


def _state_directory(path: Path) -> Finding:
    nearest = next(folder for folder in (path, *path.parents) if os.access(folder, os.F_OK))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return Finding("ok", "state", str(path))
    return Finding("warning", "state", f"this user cannot write in {nearest}")


def _stored_model(config: Config) -> Model | None:
    """Raises ConfigError where `run` would refuse to start on what is stored."""
    try:
        with Store(config.state_path, read_only=True) as store:
            check_against_store(config, store)
            stored = store.newest_checkpoints(config.model_per_key)
            return read_checkpoint(store, stored[-1]) if stored else None
    except (StoreError, OSError):
        return None  # the daemon's own user may get in, and it mends a damaged store


def _model_and_outputs(config: Config, probe: Probe) -> Iterator[Finding]:
    try:
        stored = _stored_model(config)
        model = starting_model(config, stored.kind if stored else None)
    except EdgeHTError as error:
        yield Finding("failed", "model", str(error))
    else:
        model = stored or model
        yield Finding("ok", "model", f"{model.kind}, at most {model.max_bytes:,} bytes")
        sent = {name for row in probe.rows for name in row.x}
        if sent and (unsent := [str(name) for name in model.feature_names if name not in sent]):
            detail = f"no row so far had its fields {', '.join(unsent[:_MOST_VALUES_SHOWN])}"
            yield Finding("warning", "model", f"{detail}; [rows] rename matches other names")
    if config.prometheus:
        from edge_ht.daemon.prometheus import Exporter

        try:
            Exporter(config.prometheus, config.name).close()
        except EdgeHTError as error:
            # The port may be held by this very daemon.
            is_taken = isinstance(error.__cause__, OSError)
            yield Finding("warning" if is_taken else "failed", "prometheus", str(error))


def _source(subject: str, heard: Heard) -> Finding:
    if heard.problem:
        return Finding("failed", subject, heard.problem)
    parts = []
    if heard.messages:
        values = [f"{name} = {_json(value)}" for name, value in heard.values.items()]
        if len(values) > _MOST_VALUES_SHOWN:
            values[_MOST_VALUES_SHOWN:] = [f"and {len(values) - _MOST_VALUES_SHOWN} more"]
        retained = " (retained)" if heard.retained == heard.messages else ""
        parts.append(f"heard {heard.messages}{retained}")
        parts += [", ".join(values)] if values else []
    parts += [f"refused {count} ({reason})" for reason, count in heard.rejected.items()]
    if heard.last_rejected is not None:
        parts.append(f"the last refused began {heard.last_rejected!r}")
    is_blank = bool(heard.values) and all(value is None for value in heard.values.values())
    is_ok = heard.messages and not heard.rejected and not is_blank
    detail = "; ".join(parts) or "nothing heard; --seconds listens for longer"
    return Finding("ok" if is_ok else "warning", subject, detail)


def _labels(config: Config, probe: Probe) -> Iterator[Finding]:
    field = config.label.field
    if probe.labels.messages or probe.labels.rejected:
        yield _source(f"label {config.label_topic}", probe.labels)
    if not (field or config.label_topic or config.fleet.follow):
        yield Finding("warning", "label", "no [label] field or topic, so nothing will be learned")
    elif field and probe.rows and not any(field in h.values for h in probe.sources.values()):
        yield Finding("warning", "label", f"no message so far had the field {field!r}")


def _unmatched_names(config: Config, probe: Probe) -> Iterator[Finding]:
    """A misspelt field is no error to the daemon, which waits for it for ever."""
    if not all(heard.messages for heard in probe.sources.values()):
        return
    sent = {name for heard in probe.sources.values() for name in heard.values}
    kept = {config.rows.rename.get(name, name) for name in sent - _left_out(config, probe).keys()}
    exact = [name for name in config.rows.keep + config.rows.drop if not set(name) & set("*?[")]
    for subject, named, known in [
        ("[rows]", [*exact, *config.rows.rename], sent),
        ("[[rolling]]", [name for window in config.rolling for name in window.fields], kept),
    ]:
        if unknown := ", ".join(sorted(set(named) - known)):
            detail = f"no field {unknown} so far; there are {', '.join(sorted(known))}"
            yield Finding("warning", subject, detail)


def _left_out(config: Config, probe: Probe) -> dict[str, str]:
    roles = {
        config.label.field: "the label",
        config.label.id_field: "the row's id",
        config.key_field: "the key",
        config.time_field: "the row's time",
    }
    because = probe.preview.context.selector.left_out_because
    return {
        name: reason
        for heard in probe.sources.values()
        for name, value in heard.values.items()
        if (reason := roles.get(name) or because(name, value))
    }


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def _printable(line: str) -> str:
    """Names and labels come from the network, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)
