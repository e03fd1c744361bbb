"""Decides whether "1,234" is a thousand or a little over one, from the numbers around it."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from edge_ht.errors import InputError
from edge_ht.values import parse_value

_EITHER = "?"


def _shown_by(cell: str) -> str | None:
    """The decimal mark that this cell proves, or _EITHER if its value depends on the mark."""
    marks = [character for character in cell if character in ".,"]
    if not marks or not isinstance(value := parse_value(cell, "."), float):
        return None
    if value != parse_value(cell, ","):
        return _EITHER
    last = marks[-1]
    return last if marks.count(last) == 1 else ".,".replace(last, "")


def _agreed(cells: Iterable[str]) -> str | None:
    marks = {_shown_by(cell) for cell in set(cells)} - {None, _EITHER}
    return marks.pop() if len(marks) == 1 else None


class DecimalMarks:
    """A column's own numbers settle its mark; failing that, the rest of the sample does."""

    def __init__(self, sample: Sequence[Sequence[str]], given: str | None) -> None:
        self._sample = sample
        self._marks = [given] * len(sample)
        if given is None and any("," in "".join(cells) for cells in sample):
            self._marks = [_agreed(cells) for cells in sample]
            if self._of_file:
                self._marks = [mark or self._of_file for mark in self._marks]

    @cached_property
    def _of_file(self) -> str | None:
        return _agreed(cell for cells in self._sample for cell in cells)

    def __getitem__(self, column: int) -> str:
        return self._marks[column] or "."

    def parse(self, column: int, cell: str) -> float | str | None:
        if self._marks[column] is None and "," in cell and (mark := _shown_by(cell)):
            self._marks[column] = self._of_file if mark == _EITHER else mark
            if self._marks[column] is None:
                raise InputError(
                    f"{cell!r} is {parse_value(cell, ',')} if the comma is a decimal mark, and "
                    f"{parse_value(cell, '.')} if not; say which with --decimal ',' or "
                    "--decimal '.'"
                )
        return parse_value(cell, self[column])
