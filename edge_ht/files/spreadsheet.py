"""Cells that a spreadsheet shows as text, and never runs as a formula."""

import re

FORMULA_STARTS = r"-=+@\uff0d\uff1d\uff0b\uff20"
_FORMULA = re.compile(rf"\s*[{FORMULA_STARTS}]|[\t\r]")
# A sign before digits and a plain unit, as in -3,5 or -2.5*C, cannot call a function.
_SIGNED_NUMBER = re.compile(
    r"-+|[-+][.,]?\d[\d.,]*(?:[eE][-+]?\d+)?(?: ?[*\u00b0]?[A-Za-z%]{1,3})?"
)


def spreadsheet_text(text: str) -> str:
    """Puts an apostrophe before text that would be taken for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def plain_text(cell: str) -> str:
    """Undoes `spreadsheet_text`, so that a file that edge_ht wrote reads back the same."""
    rest = cell[1:]
    return rest if cell[:1] == "'" and rest[:1].strip() and spreadsheet_text(rest) == cell else cell
