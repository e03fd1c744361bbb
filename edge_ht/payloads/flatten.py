"""Nested documents as flat rows of numbers, words and missing values."""

import math
from collections.abc import Sequence, Set
from functools import lru_cache
from typing import Any

from edge_ht.payloads.limits import Limits, Rejected
from edge_ht.values import parse_value

Row = dict[str, Any]

BARE_NAME = "value"
LONGEST_SPREAD_ARRAY = 31  # a longer array of numbers is a burst of samples
_NUMBERS = {int, float, bool}
_BURST_TYPES = {int, float, type(None)}

_parse_word = lru_cache(maxsize=512)(parse_value)  # the same few words come again and again


def flatten(document: object, name: str | None, limits: Limits, verbatim: Set[str]) -> Row:
    """Join nested keys and array positions with dots, under `name`."""
    row: Row = {}
    if name is None and isinstance(document, dict):
        _add(row, "", document, 1, limits, verbatim)
    else:
        _add(row, "", {name or BARE_NAME: document}, 0, limits, verbatim)
    return row


def _add(
    row: Row, prefix: str, members: dict[Any, Any], depth: int, limits: Limits, verbatim: Set[str]
) -> None:
    if depth > limits.max_depth:
        raise Rejected("nested too deeply")
    if len(row) + len(members) > limits.max_fields:
        raise Rejected("too many fields")
    for key, value in members.items():
        field = f"{prefix}{key}"
        if len(field) > limits.max_text:
            raise Rejected("field name too long")
        if value is None or (type(value) in _NUMBERS and -1e300 < value < 1e300):
            row[field] = value
        elif isinstance(value, str):
            row[field] = text_value(value, field in verbatim, limits)
        elif isinstance(value, dict):
            _add(row, field + ".", value, depth + 1, limits, verbatim)
        elif isinstance(value, (list, tuple)):
            _add(row, field + ".", _array_members(value, limits), depth + 1, limits, verbatim)
        else:
            row[field] = _finite(value)


def _array_members(array: Sequence[Any], limits: Limits) -> dict[Any, Any]:
    if len(array) > LONGEST_SPREAD_ARRAY and set(map(type, array)) <= _BURST_TYPES:
        from edge_ht.payloads.bursts import summarise  # brings in NumPy

        return summarise(array)
    if len(array) > limits.max_fields:
        raise Rejected("too many fields")
    return dict(enumerate(array))


def text_value(text: str, is_verbatim: bool, limits: Limits) -> float | str | None:
    if len(text) <= limits.max_text:
        return text if is_verbatim else _parse_word(text)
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
