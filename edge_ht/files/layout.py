"""What the head of a delimited file settles."""

from collections.abc import Iterable
from typing import NamedTuple

from edge_ht.errors import LimitError
from edge_ht.files.options import MAX_COLUMNS
from edge_ht.values import clean_text


class Attribute(NamedTuple):
    """A column as an ARFF header declares it."""

    type: str  # numeric, nominal, string or date
    values: tuple[str, ...] = ()

    @property
    def default(self) -> str:
        """What a sparse row means by leaving it out."""
        return self.values[0] if self.values else "0" if self.type == "numeric" else ""


class Layout(NamedTuple):
    names: list[str]
    separator: str
    header: bytes = b""  # the line as written, to be skipped where a logger repeats it
    header_line: int | None = None
    attributes: list[Attribute] | None = None  # for ARFF alone


def check_column_count(count: int, where: str) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(f"{where}: a file may have {MAX_COLUMNS:,} columns, and this has more")


def distinct_names(cells: Iterable[str]) -> list[str]:
    """A name for every column: the nameless are numbered, and so is the second use of a name."""
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = clean_text(cell) or f"column{number}"
        while name in names:
            name = f"{name}_{number}"
        names[name] = None
    return list(names)
