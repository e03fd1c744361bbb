"""edge-ht predict: label a file with a saved model."""

import argparse
import sys
from contextlib import closing
from typing import TextIO

import numpy as np

from edge_ht.cli.file_options import add_file_options, file_options
from edge_ht.errors import InputError
from edge_ht.files import Reader
from edge_ht.files.columns import listed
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
    return [name for name in map(str, model.feature_names) if name not in reader.columns.all]


def _label(model: Model, reader: Reader, output: TextIO) -> None:
    writer: CsvWriter | JsonLinesWriter
    if layout := reader.layout:
        writer = CsvWriter(output, layout.names, layout.separator, reader.describe()["decimal"])
    else:
        writer = JsonLinesWriter(output)
    labels = [str(label) for label in model.labels]
    with closing(reader.blocks(written=True)) as blocks:
        for number, block in enumerate(blocks):
            if number == 0 and 0 < len(model.feature_names) == len(_absent(model, reader)):
                wanted, found = listed(model.feature_names), listed(reader.columns.all)
                raise InputError(f"{reader.name} has {found}, but the model was taught {wanted}")
            table = Table(block.values, block.names, block.words, block.coded)
            outcome = model.run(table, proba=True)
            best = np.asarray(outcome.probabilities).reshape(-1, outcome.stride).max(axis=1)
            confidences = np.rint(STEPS * best).astype(int).tolist()
            writer.write(block.written, labels, outcome.codes.tolist(), confidences)
