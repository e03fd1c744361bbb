"""Messages as rows: JSON objects and arrays, bare values, SenML and Influx line protocol."""

from codecs import BOM_UTF8
from collections.abc import Set
from typing import Any, Literal

import msgspec

from edge_ht.payloads import influx, plotter, senml
from edge_ht.payloads.flatten import BARE_NAME, Row, flatten, text_value
from edge_ht.payloads.json_text import parse_flat, parse_json
from edge_ht.payloads.limits import Limits, Rejected

__all__ = [
    "BARE_NAME",
    "DEFAULT_LIMITS",
    "Format",
    "Limits",
    "Rejected",
    "Row",
    "decode",
    "field_names",
]

Format = Literal["auto", "json", "value", "senml", "influx"]

DEFAULT_LIMITS = Limits()
_PLAIN_STARTS = frozenset(b"{[-0123456789")


class _Surveyed(list[Row]):
    def __init__(self, rows: list[Row], names: set[str]) -> None:
        super().__init__(rows)
        self.names = names


def field_names(rows: list[Row]) -> set[str]:
    """A new set of all their names. Rows that come straight from `decode` need no second pass."""
    return set(rows.names) if isinstance(rows, _Surveyed) else set().union(*rows)


def decode(
    payload: bytes | Row,
    format: Format = "auto",
    name: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    verbatim: Set[str] = frozenset(),
) -> tuple[list[Row], bool]:
    """Return a message's rows, at least one, and whether they came as an array; or raise Rejected.

    Values are finite numbers, bools, words, or None for missing. `name` names a bare value and
    prefixes an object's fields. Text is read as a value ("21.5", "ON", "unknown") except in the
    `verbatim` fields, which hold labels, keys and ids; those are named with their prefix.
    """
    if isinstance(payload, dict):
        rows = [flatten(payload, name, limits, verbatim)]
        _check_size(rows, limits)
        return rows, False
    if len(payload) > limits.max_payload_bytes:
        raise Rejected("payload too large")

    # Most messages are flat JSON or a plain number, and need none of the general path's steps.
    if payload and payload[0] in _PLAIN_STARTS and (format == "auto" or format == "json"):
        try:
            flat = parse_flat(payload)
        except (msgspec.DecodeError, UnicodeDecodeError):
            flat = None
        if type(flat) is dict:
            if name or len(payload) > limits.max_text or not 0 < len(flat) <= limits.max_fields:
                flat = _prefixed(flat, name)
                _check_size([flat], limits)
            for field, value in flat.items():
                if type(value) is str:
                    flat[field] = text_value(value, field in verbatim, limits)
            return [flat], False
        if type(flat) is list:
            if flat and not (format == "auto" and senml.is_pack(flat)):
                rows = [_prefixed(row, name) for row in flat] if name else flat
                names = _check_size(rows, limits)
                _read_text(rows, payload, limits, names & verbatim)
                return (rows if name else _Surveyed(rows, names)), True
        elif flat is not None:
            field = name or BARE_NAME
            if field not in verbatim and len(field) <= limits.max_text:
                return [{field: flat}], False

    payload = payload.removeprefix(BOM_UTF8).strip()
    documents, was_array = _parse(payload, format, limits, (name or BARE_NAME) in verbatim)
    if len(documents) > limits.max_rows:
        raise Rejected("too many rows")
    rows = [flatten(document, name, limits, verbatim) for document in documents]
    _check_size(rows, limits)
    return rows, was_array


def _parse(
    payload: bytes, format: Format, limits: Limits, is_label: bool
) -> tuple[list[Any], bool]:
    if not payload:
        raise Rejected("empty payload")
    try:
        text = payload.decode()
    except UnicodeDecodeError:
        raise Rejected("not UTF-8") from None
    if format in ("json", "senml") or (format == "auto" and payload[0] in b'{["'):
        document = parse_json(payload)
        is_array = isinstance(document, list) and bool(document)
        if format == "senml" or (format == "auto" and is_array and senml.is_pack(document)):
            rows = senml.pack_rows(document, limits)
            return rows, len(rows) > 1
        if is_array and any(isinstance(member, dict) for member in document):
            if not all(isinstance(member, dict) for member in document):
                raise Rejected("array mixes objects and values")
            return document, True
        return [document], False
    may_have_fields = format == "auto" and not is_label
    if format == "influx" or (may_have_fields and "=" in text and influx.starts_with_point(text)):
        rows = influx.point_rows(text, limits)
        return rows, len(rows) > 1
    if len(text) > limits.max_text:
        raise Rejected("text too long")
    if min(text.replace("\t", " ")) < " ":
        raise Rejected("not a value")
    return [(may_have_fields and plotter.numbers_row(text)) or text], False


def _prefixed(row: Row, name: str | None) -> Row:
    return {f"{name}.{field}": value for field, value in row.items()} if name else row


def _check_size(rows: list[Row], limits: Limits) -> set[str]:
    """Returns the fields' names."""
    if len(rows) > limits.max_rows:
        raise Rejected("too many rows")
    names = field_names(rows)
    if not names:
        raise Rejected("no fields")
    if len(names) > limits.max_fields:
        raise Rejected("too many fields")
    if max(map(len, names)) > limits.max_text:
        raise Rejected("field name too long")
    return names


def _read_text(rows: list[Row], payload: bytes, limits: Limits, verbatim: Set[str]) -> None:
    # Every key and every string brings two quotes. Counting them is far cheaper than looking at
    # each value, and usually proves that the only strings are the verbatim ones.
    strings = sum(map(len, rows))
    for field in verbatim:
        words = [word for row in rows if field in row and type(word := row[field]) is str]
        text_value(max(words, key=len, default=""), True, limits)
        strings += len(words)
    if payload.count(b'"') == 2 * strings:
        return
    for row in rows:
        for field, value in row.items():
            if type(value) is str:
                row[field] = text_value(value, field in verbatim, limits)
