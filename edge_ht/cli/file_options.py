"""The options that say how to read a file, and a check on where results go."""

import argparse
from pathlib import Path
from typing import Any

from edge_ht.errors import InputError
from edge_ht.files.options import BAD_ROW_POLICIES, ReadOptions


def add_column_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--label", metavar="COLUMN", help="by name or number (default: the last)")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="leave this one out")
    add(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="use this one, though it looks like an id or a timestamp",
    )
    add("--numeric-label", action="store_true", help="each of the label's numbers is a class")


def add_file_options(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument(
        "file",
        nargs="?" if optional else None,
        metavar="FILE",
        help="CSV, TSV, JSON or ARFF, perhaps packed; - for a pipe",
    )
    add = parser.add_argument_group("for a file whose head does not settle it").add_argument
    add("--separator", metavar="MARK", help="between cells: tab, space, or one of ,;|:^~")
    add("--decimal", metavar="MARK", help="the decimal mark, . or ,")
    add("--header", type=int, metavar="LINE", help="the line of the column names; 0 for none")
    add("--encoding", metavar="NAME", help="if it is not UTF-8: cp1252, utf-16, ...")
    add(
        "--bad-rows",
        choices=BAD_ROW_POLICIES,
        default="stop",
        help="what to do at a row with too few or too many cells (default: stop)",
    )


def file_options(arguments: argparse.Namespace, **more: Any) -> ReadOptions:
    given = {name: value for name, value in vars(arguments).items() if name in ReadOptions._fields}
    return ReadOptions(**given, **more)


def check_output(path: str | Path, *inputs: str | None) -> None:
    output = Path(path)
    if output.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not output.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {output.parent}")
    for name in filter(None, inputs):
        source = Path("/dev/stdin" if name == "-" else name)
        if output.is_file() and source.exists() and output.samefile(source):
            raise InputError(f"{path} is an input of this command; write to another file")
