"""edge-ht label: teach a span of a daemon's history."""

import json
from argparse import ArgumentParser, Namespace

from edge_ht.cli._daemon import add_common, span
from edge_ht.daemon import access, control
from edge_ht.daemon.config import load_config
from edge_ht.errors import InputError
from edge_ht.values import label_text


def add_arguments(parser: ArgumentParser) -> None:
    add_common(parser)
    parser.add_argument("--from", dest="start", required=True, metavar="TIME")
    parser.add_argument("--to", dest="end", metavar="TIME", help="default: now")
    parser.add_argument("label")


def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    start, end = span(arguments.start, arguments.end)
    label = label_text(arguments.label)
    if label is None:
        raise InputError(f"{arguments.label!r} means no label; choose another word")
    request = control.LabelSpan(arguments.key, start, end, label)
    reply = access.change(config, request)
    if arguments.json:
        print(json.dumps(reply))
    elif reply["rows_taught"]:
        print(f"Taught {reply['rows_taught']:,} rows as {label!r}.")
    else:
        print("Nothing was taught: the history has no unlabelled row in that span.")
