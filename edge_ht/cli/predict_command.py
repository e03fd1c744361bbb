"""edge-ht predict: label a file with a saved model."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import TextIO

import numpy as np

from edge_ht.cli.file_options import add_file_options, file_options
from edge_ht.display import listed
from edge_ht.errors import InputError
from edge_ht.files import Reader
from edge_ht.files.writer import STEPS, CsvWriter, JsonLinesWriter
from edge_ht.models import Model, Table, load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from `eval --save` or `export`")
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    model = load(arguments.model)
    if not model.labels:
        raise InputError(f"{arguments.model} has not been taught any label yet")
    with Reader(arguments.file, file_options(arguments, labelled=False)) as reader:
        reader.choose_features(only=[str(name) for name in model.feature_names])
        with open(1, "w", encoding="utf-8", newline="", closefd=False) as output:
            _label(model, reader, output)
    for note in reader.describe()["notes"]:
        print(f"edge-ht: {note}", file=sys.stderr)
    if absent := _absent(model, reader):
        print(f"edge-ht: the file lacks the model's features {listed(absent)}", file=sys.stderr)


def _absent(model: Model, reader: Reader) -> list[str]:
    present = set(_as_taught(model, list(reader.columns.all)))
    return [name for name in map(str, model.feature_names) if name not in present]


def _as_taught(model: Model, names: Sequence[str]) -> list[str]:
    """A column "CO2" stands for the feature "co2", unless either name has its exact match."""
    features = set(map(str, model.feature_names))
    unmatched = {name.casefold(): name for name in sorted(features.difference(names))}
    others = sorted(set(names) - features)
    taught = {name: unmatched.pop(name.casefold(), name) for name in others}
    return [taught.get(name, name) for name in names]


def _writer(model: Model, reader: Reader, output: TextIO) -> CsvWriter | JsonLinesWriter:
    """For a reader that has shown its first rows."""
    names = list(reader.columns.all)
    if 0 < len(model.feature_names) == len(_absent(model, reader)):
        wanted = listed(model.feature_names)
        raise InputError(f"{reader.name} has {listed(names)}, but the model was taught {wanted}")
    if reader.layout is None:
        return JsonLinesWriter(output, names)
    return CsvWriter(output, names, reader.layout.separator, reader.decimal)


def _label(model: Model, reader: Reader, output: TextIO) -> None:
    labels, writer = [str(label) for label in model.labels], None
    columns: Sequence[str] | None = None
    with closing(reader.blocks(written=True)) as blocks:
        for block in blocks:
            writer = writer or _writer(model, reader, output)
            if block.names is not columns:
                columns, names = block.names, _as_taught(model, block.names)
            table = Table(block.values, names, block.words, block.coded)
            outcome = model.run(table, proba=True)
            best = np.asarray(outcome.probabilities).reshape(-1, outcome.stride).max(axis=1)
            confidences = np.rint(STEPS * best).astype(int).tolist()
            writer.write(block.written, labels, outcome.codes.tolist(), confidences)
