"""What the commands that work on a daemon's state have in common."""

import json
import math
import re
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from edge_ht.daemon.config import Config
from edge_ht.errors import InputError
from edge_ht.times import parse_span_end, parse_time

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LISTED_MODELS = 10


def add_common(parser: ArgumentParser, *, reports: bool = True, every_key: bool = False) -> None:
    parser.add_argument("config", help="the daemon's configuration file")
    keys = parser.add_mutually_exclusive_group()
    keys.add_argument("--key", help="the device, where there are keys")
    if every_key:
        keys.add_argument("--all", action="store_true", help="every key's model")
    if reports:
        parser.add_argument("--json", action="store_true", help="print one JSON object")


def moment(text: str) -> float:
    """Epoch seconds."""
    if text == "now":
        return time.time()
    if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])(?: ago)?", text):
        return time.time() - float(age[1]) * _SECONDS[age[2]]
    if (seconds := parse_time(text)) is None:
        raise InputError(
            f"{text!r} names no single time; write 2026-03-01T14:00, epoch seconds, or an age: 3h"
        )
    return seconds


def span(start: str, end: str | None) -> tuple[float, float]:
    """Epoch seconds. With no end it runs on."""
    first = moment(start)
    last = math.inf if end is None else parse_span_end(end) or moment(end)
    if last < first:
        raise InputError("the span ends before it starts")
    return first, last


def target(config: Config, arguments: Namespace) -> dict[str, Any]:
    """The fields that every `control.Replacement` has."""
    return {
        "key": arguments.key,
        "every_key": getattr(arguments, "all", False),
        "model_table": config.model,
        "model_per_key": config.model_per_key,
    }


def print_replaced(reply: dict[str, Any], arguments: Namespace) -> None:
    if arguments.json:
        print(json.dumps(reply))
        return
    models = reply["models"]
    for model in models[:_LISTED_MODELS]:
        title = f"The model of {model['key']!r}" if model["key"] else "The model"
        print(f"{title} ({model['type']}) has now learned {model['rows_learned']:,} rows.")
        if kept := model["kept_as_checkpoint"]:
            rows = model["rows_learned_before"]
            print(f"  `rollback --checkpoint {kept}` brings back the old one, of {rows:,} rows.")
    if len(models) > _LISTED_MODELS:
        print(f"{len(models) - _LISTED_MODELS:,} more models were replaced.")
    if not models:
        print("No model was replaced.")
    for note in reply["notes"]:
        print(f"Note: {note}.")
