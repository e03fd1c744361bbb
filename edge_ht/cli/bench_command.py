"""edge-ht bench: speed, latency, energy, size and accuracy of each model on this device."""

import argparse
import importlib.util
import json
import math
from pathlib import Path

import msgspec

from edge_ht.bench import report, workload
from edge_ht.bench.suite import Suite
from edge_ht.cli.file_options import (
    add_column_options,
    add_file_options,
    check_output,
    file_options,
)
from edge_ht.energy import EnergyConfig
from edge_ht.errors import InputError
from edge_ht.evaluation.plot import check_can_plot
from edge_ht.files import Reader
from edge_ht.models import MODEL_TYPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_column_options(parser)
    parser.add_argument(
        "--model",
        action="append",
        type=str.lower,
        choices=list(MODEL_TYPES),
        help="only this one; may be repeated",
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
    add_file_options(parser, optional=True)


def _energy_config(settings: list[str]) -> EnergyConfig:
    table = dict(setting.partition("=")[::2] for setting in settings)
    try:
        return msgspec.convert(table, EnergyConfig, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"--energy: {error}") from None


def run(arguments: argparse.Namespace) -> None:
    if not 0 < arguments.seconds < math.inf:
        raise InputError("--seconds must be a positive number")
    if arguments.plot:
        check_output(arguments.plot, arguments.file)
        check_can_plot(arguments.plot)
    energy = _energy_config(arguments.energy)
    if arguments.file:
        with Reader(arguments.file, file_options(arguments)).choose_features() as reader:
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
