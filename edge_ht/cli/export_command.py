"""edge-ht export: write a daemon's model or its labelled rows to a file."""

import csv
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import IO, Any

from edge_ht.atomic import open_atomically
from edge_ht.cli._daemon import add_common
from edge_ht.daemon import access
from edge_ht.daemon.admin import model_key
from edge_ht.daemon.config import Config, load_config
from edge_ht.daemon.learner import edited_lessons, edits_of
from edge_ht.daemon.store import Store
from edge_ht.errors import InputError

_LAST_TIME = 253_402_300_799  # the end of the year 9999


def add_arguments(parser: ArgumentParser) -> None:
    add_common(parser, reports=False)
    parser.add_argument("path", help="the file to write; with --rows, - is standard output")
    parser.add_argument(
        "--rows",
        action="store_true",
        help="write the labelled rows for `eval`: JSON Lines to a .jsonl file, otherwise CSV",
    )


def run(arguments: Namespace) -> None:
    config, path = load_config(arguments.config), Path(arguments.path)
    if path.resolve() == config.path.resolve() or path.resolve().parent == config.state_path:
        raise InputError(f"{path} is among the daemon's own files; choose another place")
    if not arguments.rows:
        model = access.stored_model(config.path, arguments.key)
        model.save(path)
        print(f"Wrote a {model.kind} model of {model.rows_learned:,} rows to {path}.")
        return
    with access.reading(config) as store:
        columns: dict[str, None] = {}
        for row in _rows(config, store, arguments.key):
            columns.update(dict.fromkeys(row))
        if not columns:
            raise InputError("no labelled rows are kept" + " for that key" * bool(arguments.key))
        label = _label_column(config)
        header = [*(name for name in columns if name != label), label]
        rows = _rows(config, store, arguments.key)
        if arguments.path == "-":
            _write_csv(sys.stdout, header, rows)
            return
        with open_atomically(path, "w", encoding="utf-8", newline="") as file:
            if path.suffix in (".jsonl", ".ndjson"):
                file.writelines(json.dumps(row) + "\n" for row in rows)
            else:
                _write_csv(file, header, rows)
    print(f"Wrote the labelled rows to {path}.")


def _label_column(config: Config) -> str:
    return config.label.field or "label"


def _rows(config: Config, store: Store, only: str | None) -> Iterator[dict[str, Any]]:
    """The names of the time and the key are ones that `eval` leaves out of the features."""
    heads = store.newest_checkpoints(store.ledger.model_per_key)
    if only is not None:
        heads = [head for head in heads if head.key == model_key(config, only)]
    label = _label_column(config)
    for head in heads:
        for key, lesson in edited_lessons(store, head.key, edits_of(head)):
            if only in (None, key):
                time = datetime.fromtimestamp(min(max(lesson.time, 0), _LAST_TIME), timezone.utc)
                row = {"timestamp": time.isoformat(timespec="milliseconds")}
                row |= {"key_id": key} if key else {}
                row |= {f"{f}_" if f == label else f: value for f, value in lesson.x.items()}
                yield {**row, label: lesson.label}


def _write_csv(file: IO[str], header: list[str], rows: Iterator[dict[str, Any]]) -> None:
    from edge_ht.files import spreadsheet_text

    def cell(value: object) -> object:
        return spreadsheet_text(value) if isinstance(value, str) else value

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(cell, header))
    writer.writerows([cell(row.get(name)) for name in header] for row in rows)
