"""edge-ht bench: speed, latency, energy, size and accuracy of each model on this device."""

import argparse
import importlib.util
import json
import math
from pathlib import Path

import msgspec

from edge_ht import files
from edge_ht.bench import report, workload
from edge_ht.bench.suite import Suite
from edge_ht.energy import EnergyConfig
from edge_ht.errors import InputError
from edge_ht.models import MODEL_TYPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", help="your own rows; a generated stream by default")
    parser.add_argument("--label", metavar="COLUMN", help="the file's label; its last by default")
    parser.add_argument("--ignore", metavar="COLUMN", action="append", default=[])
    parser.add_argument(
        "--model", action="append", choices=list(MODEL_TYPES), help="only this one; may be repeated"
    )
    parser.add_argument("--no-river", action="store_true", help="leave River out, if installed")
    parser.add_argument(
        "--seconds", type=float, default=40.0, help="time for all the measurements (default: 40)"
    )
    parser.add_argument(
        "--energy",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="a setting of the [energy] table, such as meter=ina219",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument("--markdown", action="store_true", help="print Markdown")
    parser.add_argument("--plot", metavar="PATH", type=Path, help="also draw the results")


def _energy_config(settings: list[str]) -> EnergyConfig:
    table = dict(setting.partition("=")[::2] for setting in settings)
    try:
        return msgspec.convert(table, EnergyConfig, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"--energy: {error}") from None


def run(arguments: argparse.Namespace) -> None:
    if not 0 < arguments.seconds < math.inf:
        raise InputError("--seconds must be a positive number")
    if arguments.plot and importlib.util.find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib, which the extra 'plot' installs")
    energy = _energy_config(arguments.energy)
    if arguments.file:
        with files.read(arguments.file, label=arguments.label, ignore=arguments.ignore) as reader:
            rows = workload.from_file(reader)
    else:
        rows = workload.generated()
    river = not arguments.no_river and importlib.util.find_spec("river") is not None
    kinds = list(dict.fromkeys(arguments.model or MODEL_TYPES))
    results = Suite(rows, kinds, energy, arguments.seconds, river=river).run()
    if arguments.json:
        print(json.dumps(results))
    else:
        print(report.as_markdown(results) if arguments.markdown else report.as_text(results))
    if arguments.plot:
        from edge_ht.bench import plot

        plot.draw(results, arguments.plot)
