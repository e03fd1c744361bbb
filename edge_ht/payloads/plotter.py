"""Values in a line, as Arduino's serial plotter takes them: `21.5,48` or `temp:21.5 hum:48`."""

import csv
import re
from collections.abc import Sequence

from edge_ht.payloads.flatten import BARE_NAME, Row
from edge_ht.payloads.limits import Rejected
from edge_ht.values import parse_value

_NAMED_VALUE = re.compile(r"([^\W\d][\w .()/%-]*)[:=](.*)")
_SPACE_BEFORE_NAME = re.compile(r" (?=[^\W\d][\w.-]*[:=])")


def header_names(text: str) -> list[str] | None:
    cells = _cells(text)
    are_names = all(_is_word(cell) and not _NAMED_VALUE.match(cell) for cell in cells if cell)
    return cells if are_names and len(cells) > 1 and any(cells) else None


def line_row(text: str, columns: Sequence[str] = ()) -> Row:
    """The line's cells by name, still as text. Boot messages and headers are refused."""
    cells = _cells(text)
    if not any(cells):
        raise Rejected("no fields")
    if len(cells) > 1 and not cells[-1] and len(cells) != len(columns):
        cells.pop()  # a loop that prints a separator after every value
    pairs = [pair for pair in map(_NAMED_VALUE.fullmatch, cells) if pair]
    if len(pairs) == len(cells):
        row = {pair[1].strip(): pair[2].strip() for pair in pairs}
        if columns and not row.keys() <= set(columns):
            raise Rejected("unknown column")
    elif columns:
        if len(cells) != len(columns):
            raise Rejected("wrong number of columns")
        row = dict(zip(columns, cells, strict=True))
        row.pop("", None)  # a column with no name is not wanted
    elif len(cells) == 1:
        row = {BARE_NAME: cells[0]}
    else:
        row = {f"column{number}": cell for number, cell in enumerate(cells, 1)}
    words = sum(map(_is_word, row.values()))
    # Without `columns` to count against, only a line that is mostly numbers is believed.
    if words == len(row) or (not columns and 2 * words > len(row)):
        raise Rejected("text instead of values")
    return row


def numbers_row(text: str) -> Row | None:
    """The row of a bare payload that is several numbers, and so not a category."""
    if text.isalpha() or not _is_word(text):
        return None
    try:
        row = line_row(text)
    except Rejected:
        return None
    return row if len(row) > 1 and not any(map(_is_word, row.values())) else None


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
    is_plain_number = cell.replace(".", "", 1).isdecimal()  # most cells, and far quicker to tell
    return not is_plain_number and isinstance(parse_value(cell), str)
