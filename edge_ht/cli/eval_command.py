"""edge-ht eval: test-then-train on a file."""

import argparse
import gc
import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edge_ht.cli.file_options import (
    add_column_options,
    add_file_options,
    check_output,
    file_options,
)
from edge_ht.display import listed
from edge_ht.errors import InputError
from edge_ht.evaluation.prequential import DEFAULT_WINDOW, Evaluation
from edge_ht.evaluation.progress import Progress
from edge_ht.files import Reader
from edge_ht.models import DEFAULT_TYPE, MODEL_TYPES, create
from edge_ht.values import as_known

if TYPE_CHECKING:
    from edge_ht.evaluation.through_pipeline import PipelineReader


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        type=str.lower,
        metavar="NAME",
        help=f"{', '.join(MODEL_TYPES)} (default: {DEFAULT_TYPE})",
    )
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="an argument of the model")
    add_column_options(parser)
    add("--delay", type=int, default=0, metavar="N", help="learn each label N rows late")
    add("--folds", type=int, default=1, metavar="K", help="average K models, each taught less 1/K")
    add(
        "--window",
        type=int,
        default=DEFAULT_WINDOW,
        metavar="N",
        help=f"also score the last N labelled rows (default: {DEFAULT_WINDOW})",
    )
    add("--save", metavar="PATH", help="write the trained model")
    add("--plot", metavar="PATH", help="draw accuracy, memory and drift, as .png, .svg or .pdf")
    add("--json", action="store_true", help="print one JSON object")

    group = parser.add_argument_group("through a daemon's pipeline")
    group.add_argument("--config", metavar="CONFIG", help="use its rows, features and model")
    group.add_argument(
        "--time",
        action="append",
        default=[],
        metavar="COLUMN",
        help="each row's time; twice for a date and a time (default: the first timestamp)",
    )
    order = group.add_mutually_exclusive_group()
    order.add_argument("--day-first", action="store_true", default=None, help="01/02 is February")
    order.add_argument(
        "--month-first", action="store_false", dest="day_first", help="01/02 is January"
    )
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    gc.freeze()  # or each collection, and the one at exit, would walk all the imported modules
    _check_outputs(arguments)
    with Reader(arguments.file, file_options(arguments)) as file:
        reader, settings = _open(file, arguments)
        kind = settings.pop("type", DEFAULT_TYPE)
        if arguments.model not in (None, kind):
            kind = arguments.model
            settings = {key: settings[key] for key in ("nominal", "max_bytes") if key in settings}
        settings.update(map(_setting, arguments.set))
        if not arguments.config and isinstance(settings.get("nominal"), list):
            settings["nominal"] = _nominal_columns(file, settings["nominal"])
        evaluation = Evaluation(
            lambda: create(kind, **settings),
            delay=arguments.delay,
            folds=arguments.folds,
            window=arguments.window,
            trace=bool(arguments.plot),
        )
        with closing(reader.blocks()) as blocks:
            report = evaluation.run(blocks, Progress(reader.size))
    if not report["rows_scored"]:
        raise reader.columns.bad_label("is missing in every row")
    report.update(file=reader.describe(), parser_seconds=reader.seconds)
    features = report["file"]["features"]
    features.update(
        {name: "category" for name in settings.get("nominal") or () if name in features}
    )

    if arguments.save:
        evaluation.trials[0].model.save(arguments.save)
    if evaluation.curve:
        from edge_ht.evaluation.plot import plot

        title = f"{kind} on {Path(file.name).name}"
        plot(evaluation.curve, arguments.plot, title, arguments.window)
    if arguments.json:
        print(json.dumps(report))
    else:
        from edge_ht.evaluation.summary import summary

        print(summary(report))


def _open(
    file: Reader, arguments: argparse.Namespace
) -> tuple["Reader | PipelineReader", dict[str, Any]]:
    """The rows to evaluate on, and what they say about the model."""
    if not arguments.config:
        if arguments.time or arguments.day_first is not None:
            raise InputError("a row's time matters only with --config")
        return file.choose_features(), {}

    from edge_ht.daemon.config import load_config
    from edge_ht.evaluation.through_pipeline import PipelineReader

    config = load_config(arguments.config)
    if arguments.keep:
        raise InputError("with --config, the configuration's [rows] keep chooses the features")
    if arguments.save and config.model_per_key:
        raise InputError(
            "--save writes one model, but this configuration has one for each key; evaluate with "
            "shared_model = true to train one on all their rows"
        )
    return PipelineReader(file, config, arguments.time, arguments.day_first), dict(config.model)


def _nominal_columns(file: Reader, nominal: Sequence[Any]) -> Sequence[Any]:
    """A model takes any name, since it has no schema. A header shows up a mistyped one."""
    if not file.layout:
        return nominal
    columns = as_known([str(name) for name in nominal], file.columns.all)
    for name in columns:
        if name not in file.columns.all:
            names = listed(file.columns.all)
            raise InputError(f"nominal: no column is named {name!r}; there are {names}")
    return columns


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, as in max_bytes=65536, not {text!r}")
    key = key.replace("-", "_")
    if key == "nominal" and not value.startswith("["):
        return key, [name.strip() for name in value.split(",") if name.strip()]
    if key == "cores" and not value.startswith("["):
        value = f"[{value}]"
    try:
        return key, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return key, value


def _check_outputs(arguments: argparse.Namespace) -> None:
    """Refuses now what would otherwise fail, or do harm, after a long run."""
    if arguments.save and arguments.folds > 1:
        raise InputError(
            "--folds trains several models, each on part of the rows; drop it to --save"
        )
    for path in filter(None, [arguments.save, arguments.plot]):
        check_output(path, arguments.file, arguments.config)
    if arguments.plot:
        from edge_ht.evaluation.plot import check_can_plot

        check_can_plot(arguments.plot)
