"""Lines of text as readings: payloads, or values as Arduino's serial plotter takes them."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence

from edge_ht.payloads import DEFAULT_LIMITS, Format, Rejected, influx
from edge_ht.sources.base import LocalConfig, Reading
from edge_ht.values import parse_value

_LONGEST_TEXT = 1 << 16  # only a payload, such as a burst, may be longer
_NAMED_VALUE = re.compile(r"([^\W\d][\w .()/%-]*)[:=](.*)")
_SPACE_BEFORE_NAME = re.compile(r" (?=[^\W\d][\w.-]*[:=])")


class LinesConfig(LocalConfig, frozen=True, kw_only=True):
    columns: tuple[str, ...] = ()
    """Names for values that come with none."""


def split_lines(chunks: Iterable[bytes]) -> Iterator[bytes | Rejected]:
    """Yield each finished line, blank ones too, in bounded memory."""
    pending = bytearray()
    is_too_long = False
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            if not is_too_long:
                yield (bytes(pending) + end).removeprefix(BOM_UTF8).strip(b" \r")
            pending.clear()
            is_too_long = False
        if not is_too_long:
            pending += rest
        if len(pending) > DEFAULT_LIMITS.max_payload_bytes:
            pending.clear()
            is_too_long = True
            yield Rejected("payload too large")


def read_lines(
    lines: Iterable[bytes | Rejected],
    format: Format,
    columns: Sequence[str],
    may_have_header: bool = False,
) -> Iterator[Reading]:
    """A header counts only where the first line is sure to be the sender's first."""
    for line in filter(None, lines):
        is_first, may_have_header = may_have_header, False
        if isinstance(line, Rejected) or format != "auto" or line.lstrip()[:1] in b"{[":
            yield line
            continue
        try:
            text = _text(line)
            if influx.starts_with_point(text):
                yield line
            elif is_first and _is_header(cells := _cells(text)):
                columns = columns or cells
            else:
                yield _reading(_cells(text), columns)
        except Rejected as refusal:
            yield refusal


def _text(line: bytes) -> str:
    if len(line) > _LONGEST_TEXT:
        raise Rejected("text too long")
    text = line.decode(errors="replace")
    if "\ufffd" in text or min(text.replace("\t", " ")) < " ":
        raise Rejected("line noise")
    return text


def _cells(text: str) -> list[str]:
    for separator in "\t;,":  # the comma is last, since it may be a decimal mark
        if separator in text:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            return [cell.strip() for cell in cells]
    if _NAMED_VALUE.match(text):
        return _SPACE_BEFORE_NAME.split(text)
    cells = text.split()
    has_unit = len(cells) == 2 and _is_word(cells[1]) and not _is_word(text)
    return [text] if has_unit else cells


def _is_word(cell: str) -> bool:
    return isinstance(parse_value(cell), str)


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell]
    return len(cells) > 1 and all(_is_word(n) and not _NAMED_VALUE.match(n) for n in names)


def _reading(cells: list[str], columns: Sequence[str]) -> Reading:
    """Read `21.5,48` or `temp:21.5 hum:48`, and refuse boot text and headers."""
    if len(cells) > 1 and not cells[-1] and len(cells) != len(columns):
        cells.pop()  # a loop that prints a separator after every value
    pairs = [pair for pair in map(_NAMED_VALUE.fullmatch, cells) if pair]
    if len(pairs) == len(cells):
        row = {pair[1].strip(): pair[2].strip() for pair in pairs}
        if columns and not row.keys() <= set(columns):
            raise Rejected("unknown column")
    elif columns and len(cells) != len(columns):
        raise Rejected("wrong number of columns")
    else:
        names = columns or [f"column{number}" for number in range(1, len(cells) + 1)]
        row = dict(zip(names, cells, strict=True))
    words = sum(map(_is_word, row.values()))
    # Without `columns` to count against, only a line that is mostly numbers is believed.
    if words == len(row) or (not columns and 2 * words > len(row)):
        raise Rejected("text instead of values")
    is_bare = len(cells) == 1 and not (pairs or columns)
    return cells[0].encode() if is_bare else row
