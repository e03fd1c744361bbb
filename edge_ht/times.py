"""Dates and times in their common spellings."""

import math
import re
from datetime import datetime, timedelta, timezone

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_YEAR = r"[0-9]{4}|[0-9]{2}"
_CLOCK = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r"(?:\s?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"\s?(?P<utc>z|utc|gmt)?(?P<offset>[-+][0-9]{2}(?::?[0-9]{2})?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_THEN_CLOCK = rf"(?:(?:[t_]|,? +|,? at ){_CLOCK}{_ZONE})?"
_SPELLINGS = [
    r"(?P<year>[0-9]{4})(?P<mark>[-/.])(?P<month>[0-9]{1,2})(?P=mark)(?P<day>[0-9]{1,2})"
    + _THEN_CLOCK,
    r"(?P<first>[0-9]{1,2})(?P<mark>[-/.])(?P<next>[0-9]{1,2})(?P=mark)"
    rf"(?P<year>{_YEAR}){_THEN_CLOCK}",
    rf"(?P<day>{_DAY})\.?[- /]?(?P<month>{_MONTH})(?:[-/]|,? )?(?P<year>{_YEAR}){_THEN_CLOCK}",
    rf"(?P<month>{_MONTH})[- ](?P<day>{_DAY})(?:-|,? )(?P<year>{_YEAR}){_THEN_CLOCK}",
    rf"(?P<month>{_MONTH}) +(?P<day>{_DAY}) {_CLOCK}{_ZONE} (?P<year>[0-9]{{4}})",
    r"(?P<year>[0-9]{4})(?P<month>[0-9]{2})(?P<day>[0-9]{2})[t_]"
    rf"(?P<hour>[0-9]{{2}})(?P<minute>[0-9]{{2}})(?P<second>[0-9]{{2}}){_ZONE}",
    _CLOCK + _ZONE,
]
# Every spelling has one of these, so most words are dismissed before any is compiled.
_HINT = re.compile(r"[0-9](?:[-/.:t_][0-9]|[- /]?[a-z]{3}|,? [0-9])")
_LONGEST = 64


def _parts(text: str) -> dict[str, str] | None:
    if len(text) > _LONGEST or not _HINT.search(text := text.strip().lower()):
        return None
    for spelling in _SPELLINGS:
        if match := re.fullmatch(_WEEKDAY + spelling, text):
            return {name: part for name, part in match.groupdict().items() if part}
    return None


def is_timestamp(text: str) -> bool:
    """Whether the text is a date, a time of day, or both."""
    return _parts(text) is not None


def parse_time(value: object, day_first: bool | None = None) -> float | None:
    """Epoch seconds, or None where the value names no single moment.

    A number counts seconds, or milli-, micro- or nanoseconds where its size says so. A time with
    no zone is local. "01/02/2024" has an answer only when `day_first` is given.
    """
    if isinstance(value, str):
        if parts := _parts(value):
            return _moment(parts, day_first)
        try:
            value = float(value)
        except ValueError:
            return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e20:
        return None
    unit = 1
    while abs(value) >= 1e11 * unit:  # as seconds, the year 5138
        unit *= 1000
    return value / unit


def parse_span_end(value: object) -> float | None:
    """As `parse_time`, but a date with no time of day includes that whole day."""
    return parse_time(f"{value} 23:59:59.999999") or parse_time(value)


def _moment(parts: dict[str, str], day_first: bool | None) -> float | None:
    if "year" not in parts:
        return None
    if "first" in parts:
        first, following = int(parts["first"]), int(parts["next"])
        if day_first is None:
            if parts["mark"] != "." and first != following and max(first, following) <= 12:
                return None
            day_first = following <= 12
        day, month = (first, following) if day_first else (following, first)
    else:
        day = int(parts["day"].rstrip("stndrh"))
        name = parts["month"]
        month = int(name) if name.isdigit() else _MONTHS.index(name[:3]) + 1
    year = int(parts["year"])
    if year < 100:
        year += 1900 if year >= 69 else 2000  # as strptime does
    hour = int(parts.get("hour", 0))
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    fraction, second = math.modf(float(parts.get("second", "0").replace(",", ".")))
    try:
        zone = timezone.utc if "utc" in parts else None
        if offset := parts.get("offset", "").replace(":", ""):
            shift = timedelta(hours=int(offset[1:3]), minutes=int(offset[3:] or 0))
            zone = timezone(-shift if offset[0] == "-" else shift)
        minute = int(parts.get("minute", 0))
        moment = datetime(year, month, day, hour, minute, int(second), tzinfo=zone)
        return moment.timestamp() + fraction
    except (ValueError, OverflowError, OSError):
        return None
