"""edge-ht predict: label a file with a saved model."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import TextIO

from edge_ht.cli.file_options import add_file_options, file_options
from edge_ht.display import listed
from edge_ht.errors import InputError
from edge_ht.files import Reader
from edge_ht.files.writer import STEPS, CsvWriter, JsonLinesWriter, JsonWriter
from edge_ht.models import Model, Table, load
from edge_ht.values import as_known


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from `eval --save` or `export`")
    parser.add_argument("--json", action="store_true", help="print the answers as one JSON object")
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    model = load(arguments.model)
    if not model.labels:
        raise InputError(f"{arguments.model} has not been taught any label yet")
    with Reader(arguments.file, file_options(arguments, labelled=False)) as reader:
        words = model.words
        reader.choose_features({str(name): words.get(name, []) for name in model.feature_names})
        with open(1, "w", encoding="utf-8", newline="", closefd=False) as output:
            _label(model, reader, output, arguments.json)
    for note in reader.describe()["notes"]:
        print(f"edge-ht: {note}", file=sys.stderr)
    if absent := _absent(model, reader):
        print(f"edge-ht: the file lacks the model's features {listed(absent)}", file=sys.stderr)


def _absent(model: Model, reader: Reader) -> list[str]:
    present = set(as_known(list(reader.columns.all), model.feature_names))
    return [str(name) for name in model.feature_names if name not in present]


def _writer(
    model: Model, reader: Reader, output: TextIO, as_json: bool
) -> CsvWriter | JsonLinesWriter | JsonWriter:
    """For a reader that has shown its first rows."""
    names = list(reader.columns.all)
    if 0 < len(model.feature_names) == len(_absent(model, reader)):
        wanted = listed(model.feature_names)
        raise InputError(f"{reader.name} has {listed(names)}, but the model was taught {wanted}")
    if as_json:
        return JsonWriter(output)
    if reader.layout is None:
        return JsonLinesWriter(output, names)
    return CsvWriter(output, names, reader.layout.separator, reader.decimal)


def _label(model: Model, reader: Reader, output: TextIO, as_json: bool) -> None:
    labels, writer = [str(label) for label in model.labels], None
    columns: Sequence[str] | None = None
    with closing(reader.blocks(written=not as_json)) as blocks:
        for block in blocks:
            writer = writer or _writer(model, reader, output, as_json)
            if block.names is not columns:
                columns, names = block.names, as_known(block.names, model.feature_names)
            table = Table(block.values, names, block.words, block.coded)
            outcome = model.run(table, proba=True)
            codes, shares = outcome.codes.tolist(), outcome.probabilities or ()
            rows = zip(range(0, len(shares), outcome.stride), codes, strict=True)
            confidences = [int(STEPS * shares[start + code] + 0.5) for start, code in rows]
            writer.write(block.written, labels, codes, confidences)
    if isinstance(writer, JsonWriter):
        writer.finish()
