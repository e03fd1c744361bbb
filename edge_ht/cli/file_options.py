"""The options that say how to read a file, for every command that reads one."""

import argparse
from typing import Any

from edge_ht.files.options import BAD_ROW_POLICIES, ReadOptions


def add_file_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="CSV, TSV, JSON Lines or ARFF, perhaps packed; - for a pipe"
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
