"""The rules that turn text into values, for files and messages alike.

They live here alone, so that a model trained on a log reads live messages the same way.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from edge_ht.times import is_timestamp
from edge_ht.times import parse_time as parse_time


def _listed(phrases: str) -> frozenset[str]:
    return frozenset(phrases.split("|"))


_NO_LABEL = _listed(
    "|?|-|--|---|\N{EN DASH}|\N{EM DASH}|na|n/a|n.a.|<na>|nan|-nan|null|(null)|\\n|unknown"
    "|unavailable|undefined|#n/a|#value!|#div/0!|#num!|#ref!|#name?"
)
# A reading of "none" is a gap, but a label of "none" is a class: no fault, nobody home.
_NO_READING = _NO_LABEL.union(
    [".", "none", "nil", "nat", "missing", "ovf"],
    (sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")),
)
_KEYWORDS: dict[str, float | None] = {
    **dict.fromkeys(_NO_READING),
    **dict.fromkeys(["true", "on", "yes"], 1.0),
    **dict.fromkeys(["false", "off", "no"], 0.0),
}

# Only known units count, because "4WD", "2nd" and "1b" are categories.
_BASE_UNIT = (
    r"(?:[nu\u03bcmcdhkMG]?(?:m|g|s|l|L|V|A|W|Wh|Ah|VA|J|N|Nm|T|S|Pa|Hz|bar|\u03a9|[oO]hm)"
    r"|[kKMGT]i?B|(?i:[kmg]?bps|lx|lux|lm|pp[mbt]|psi|rpm|bpm|mph|kph|kmh|kn|dbm?|dba|deg|rad"
    r"|min|sec|ft|in|mi|lbs?|oz|gal|inhg|mmhg|atm|hpa|kwh?|kg|ntu|rh|usd|eur|gbp)|h|[vw])[23]?"
)
UNIT = (
    rf"%(?i: ?rh)?|(?:[\u00b0o*]|deg) ?[CFKcfk]|[CFK\u00b0$\u20ac\u00a3]"
    rf"|{_BASE_UNIT}(?:/{_BASE_UNIT})?"
)
# Left to the cache of `re`, since compiling it takes longer than reading a small file.
_QUANTITY = (
    r"(?P<sign>[-+\u2212]?)(?P<open>\()?(?:[$\u20ac\u00a3]\s?)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|[\s'][0-9]{3})*)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?P<minus>-)?\s*(?:{UNIT})?(?(open)\))"
)
_STARTS_QUANTITY = re.compile(r"\W{0,4}\d")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[.,\s'])[0-9]{3}(?:(?P=mark)[0-9]{3})*")
_PLAIN = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_WHOLE = re.compile(r"([-+]?)0*([0-9]+?)(?:[.,]0*)?")
LONGEST_WORD = 255  # characters; longer text is prose, not a category
_MOST_SPELLINGS = 1000  # of a field; a model keeps fewer categories than this
_LONGEST_NUMBER = 400  # characters; every float64 fits, written without an exponent


def clean_text(text: str) -> str:
    """Trimmed, and with one spelling for a space and for each accented letter."""
    return unicodedata.normalize("NFC", text.strip().replace("\N{NO-BREAK SPACE}", " "))


def parse_value(text: str, decimal: str = ".") -> float | str | None:
    """A number, a category, or None for a missing value.

    `decimal` is "." or ",". It matters only where both readings are possible, as in "1,234".
    """
    text = clean_text(text)
    if len(text) > _LONGEST_NUMBER:
        return text
    if (decimal == "." or "." not in text) and _PLAIN.fullmatch(text):
        number = float(text)
    elif _STARTS_QUANTITY.match(text) and (quantity := _quantity(text, decimal)) is not None:
        number = quantity
    else:
        return _KEYWORDS.get(text.lower(), text)
    return number if math.isfinite(number) else None


def _quantity(text: str, decimal: str) -> float | None:
    match = re.fullmatch(_QUANTITY, unicodedata.normalize("NFKC", text))
    if not match:
        return None
    whole, fraction = match["digits"], ""
    grouped = _GROUPED.fullmatch(whole)
    if not grouped or (grouped["mark"] == decimal and whole.count(decimal) == 1):
        point = max(whole.rfind("."), whole.rfind(","))
        if point >= 0:
            whole, mark, fraction = whole[:point], whole[point], whole[point + 1 :]
            if mark in whole:
                return None
        grouped = _GROUPED.fullmatch(whole)
    if grouped:
        whole = whole.replace(grouped["mark"], "")
    if not (whole + fraction).isdigit():
        return None
    number = float(f"{whole}.{fraction}{match['exponent'] or ''}")
    # Accounts write a negative number in brackets, or with the sign last.
    return -number if match["sign"].strip("+") or match["open"] or match["minus"] else number


def unit_of(text: str) -> str | None:
    """What follows a plain number, if it is a unit: " ppm" of "612 ppm"."""
    number = _PLAIN.match(text.replace(",", "."))
    rest = text[number.end() :] if number else ""
    known = rest and re.fullmatch(f" ?(?:{UNIT})", unicodedata.normalize("NFKC", rest))
    return rest if known else None


def label_text(value: object) -> str | None:
    """The class that a label names, or None for no label. 1, 1.0 and "1" are one class."""
    if value is None:
        return None
    text = clean_text(str(value))
    folded = text.lower()
    if folded in _NO_LABEL:
        return None
    if folded in ("true", "false"):
        return folded
    if len(text) > _LONGEST_NUMBER:
        return text
    if whole := _WHOLE.fullmatch(text):
        return f"-{whole[2]}" if whole[1] == "-" and whole[2] != "0" else whole[2]
    if "." in text and _PLAIN.fullmatch(text) and math.isfinite(number := float(text)):
        return str(int(number)) if number.is_integer() else repr(number)
    return text


def class_key(label: str) -> str:
    """Equal for "Open" and "open", one word typed twice. "A" and "a" may well be two."""
    return label if len(label) == 1 else label.casefold()


def as_known(names: Sequence[str], known: Iterable[Any]) -> list[Any]:
    """The name "CO2" stands for the known "co2", unless either has its exact match."""
    exact = {str(name): name for name in known}
    unmatched = {text.casefold(): exact[text] for text in sorted(exact.keys() - set(names))}
    others = sorted(set(names) - exact.keys())
    found = exact | {name: unmatched.pop(name.casefold(), name) for name in others}
    return [found[name] for name in names]


class Spellings:
    """A field's categories, each under the spelling that came first."""

    def __init__(self, known: Sequence[str] = ()) -> None:
        self._first = {class_key(word): word for word in reversed(known)}
        self._first.update((word, word) for word in known)  # a model may tell two spellings apart

    def of(self, word: str) -> str:
        return self._first.get(word) or self._first.get(class_key(word), word)

    def add(self, word: str) -> str:
        """As `of`, and a new word is remembered."""
        if len(self._first) >= _MOST_SPELLINGS:
            return self.of(word)
        return self._first.get(word) or self._first.setdefault(class_key(word), word)


_ID_NAMES = _listed(
    "|#|idx|row|row number|row no|rownames|unnamed 0|serial|serial number|seq|seqno|sequence"
    "|sequence number|sample number|sample no|record number|f cnt|fcnt"
)
# Only as they stand: "uv.index" and "NO", the gas, are readings.
_WHOLE_ID_NAMES = _listed("index|Index|INDEX|_index|No|No.|Nr|Nr.")
_ID_ENDINGS = frozenset(["id", "uid", "uuid", "guid", "eui", "mac"])
_CLOCK_NAMES = _listed(
    "time|ts|datetime|date time|epoch|unixtime|unix time|millis|uptime|time s|time ms|time us"
    "|time sec|time secs|time seconds|uptime s|uptime ms|uptime sec"
    "|last seen|last updated|last changed"
)
_TIME_WORDS = _listed("time|date|ts|t|at|epoch|unix|utc|created|modified|updated")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+|#")

ID = "an id"
TIMESTAMP = "a timestamp"


def excluded_reason(name: str, value: object) -> str | None:
    """Why this field must not become a feature unasked, or None if it may.

    A tree would split on a clock or a counter, and the split would never hold again.
    """
    reason, timestamps_from = _judge_name(name)
    if reason:
        return reason
    if isinstance(value, str):
        if is_timestamp(value):
            return TIMESTAMP
        return ID if _UUID.fullmatch(value) else None
    return TIMESTAMP if isinstance(value, int | float) and value >= timestamps_from else None


@lru_cache(maxsize=1024)
def _judge_name(name: str) -> tuple[str | None, float]:
    """The reason that the name alone gives, and the least number that would be a timestamp."""
    path = name.split(".")
    words = [word.lower() for word in _NAME_WORD.findall(path[-1] or name)]
    phrase = " ".join(words)
    if not words and name.strip():
        return None, math.inf
    if name in _WHOLE_ID_NAMES or phrase in _ID_NAMES or words[-1] in _ID_ENDINGS:
        return ID, math.inf
    if "timestamp" in words:
        return TIMESTAMP, math.inf
    if phrase in _CLOCK_NAMES:
        # Even a small number: a message is judged alone, and minutes of the day start out just as
        # a logger's clock does. But "time": "lunch" is a category.
        return None, -math.inf
    if phrase == "date":
        return None, 10_000  # a spreadsheet's day number, or 20240131
    return None, 1e9 if _TIME_WORDS.intersection(words) else math.inf
