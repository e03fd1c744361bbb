"""InfluxDB's line protocol: `measurement,tag=word field=1.5,count=3i 1772359200000000000`."""

import re
from collections.abc import Iterator

from edge_ht.payloads.flatten import BARE_NAME, Row
from edge_ht.payloads.limits import Limits, Rejected
from edge_ht.times import parse_time

_KEY = r"(?:[^\\,= \n]|\\.)+"
_FIELD_VALUE = r'"(?:[^"\\]|\\.)*"|[^", \n]+'
_POINT = re.compile(
    rf"({_KEY})((?:,{_KEY}={_KEY})*)"
    rf" +({_KEY}=(?:{_FIELD_VALUE})(?:,{_KEY}=(?:{_FIELD_VALUE}))*)(?: +(-?\d{{1,19}}))?"
)
_TAG = re.compile(rf",({_KEY})=({_KEY})")
_FIELD = re.compile(rf"({_KEY})=({_FIELD_VALUE})")
_ESCAPE = re.compile(r'\\([,= "\\])')
_INTEGER = re.compile(r"-?\d{1,20}[iu]")
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}


def starts_with_point(text: str) -> bool:
    return _POINT.fullmatch(next(_lines(text), "")) is not None


def point_rows(text: str, limits: Limits) -> list[Row]:
    lines = list(_lines(text))
    if len(lines) > limits.max_rows:
        raise Rejected("too many rows")
    return [_point_row(line) for line in lines]


def _lines(text: str) -> Iterator[str]:
    return (line for line in map(str.strip, text.split("\n")) if line and line[0] != "#")


def _point_row(line: str) -> Row:
    point = _POINT.fullmatch(line)
    if point is None:
        raise Rejected("invalid line protocol")
    measurement, tags, fields, time = point.groups()
    row: Row = {"measurement": _unescape(measurement)}
    for key, word in _TAG.findall(tags):
        row[_unescape(key)] = _unescape(word)
    for key, value in _FIELD.findall(fields):
        # `temperature value=21` and `humidity value=40` must not share a field.
        row[_unescape(measurement if key == BARE_NAME else key)] = _field_value(value)
    if time:
        row["timestamp"] = parse_time(int(time))  # a line does not state its precision
    return row


def _field_value(text: str) -> object:
    if text[0] == '"':
        return _unescape(text[1:-1])
    if _INTEGER.fullmatch(text):
        return int(text[:-1])
    try:
        return float(text)
    except ValueError:
        if text.lower() not in _BOOLEANS:
            raise Rejected("invalid line protocol") from None
        return _BOOLEANS[text.lower()]


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text
