"""Nested documents as flat rows of numbers, words and missing values."""

import math
from collections.abc import Set
from typing import Any

from edge_ht.payloads.limits import Limits, Rejected
from edge_ht.values import parse_value

Row = dict[str, Any]

BARE_NAME = "value"
LONGEST_SPREAD_ARRAY = 31  # a longer array of numbers is a burst of samples
_BURST_TYPES = {int, float, type(None)}


def flatten(document: object, name: str | None, limits: Limits, verbatim: Set[str]) -> Row:
    """Join nested keys and array positions with dots, under `name`."""
    row: Row = {}

    def add(field: str, value: object, depth: int) -> None:
        if len(field) > limits.max_text:
            raise Rejected("field name too long")
        if isinstance(value, str):
            row[field] = text_value(value, field in verbatim, limits)
        elif isinstance(value, dict | list | tuple):
            add_members(field + ".", value, depth + 1)
        else:
            row[field] = value if value is None or field in verbatim else _finite(value)
        if len(row) > limits.max_fields:
            raise Rejected("too many fields")

    def add_members(prefix: str, members: Any, depth: int) -> None:
        if depth > limits.max_depth:
            raise Rejected("nested too deeply")
        if isinstance(members, dict):
            pairs = members.items()
        elif len(members) > LONGEST_SPREAD_ARRAY and set(map(type, members)) <= _BURST_TYPES:
            from edge_ht.payloads.bursts import summarise  # brings in NumPy

            pairs = summarise(members).items()
        else:
            pairs = dict(enumerate(members)).items()
        for key, value in pairs:
            add(f"{prefix}{key}", value, depth)

    if name is None and isinstance(document, dict):
        add_members("", document, 1)
    else:
        add(name or BARE_NAME, document, 0)
    return row


def text_value(text: str, is_verbatim: bool, limits: Limits) -> float | str | None:
    if len(text) <= limits.max_text:
        return text if is_verbatim else parse_value(text)
    if is_verbatim:
        raise Rejected("text too long")
    return None


def _finite(number: Any) -> float | None:
    try:
        if not math.isfinite(number):
            return None
    except OverflowError:
        return None
    except TypeError:
        raise Rejected("unsupported value") from None
    return number if isinstance(number, int) else float(number)
