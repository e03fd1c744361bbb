"""What the user can say about a file, and the limits on what one may hold."""

from collections.abc import Sequence
from typing import NamedTuple

from edge_ht.errors import InputError

MAX_LINE_BYTES = 8 << 20
MAX_COLUMNS = 60_000
MAX_CLASSES = 256
BAD_ROW_POLICIES = ("stop", "skip", "pad")  # in the order of eht_ragged


class ReadOptions(NamedTuple):
    """Each is also a command-line option. A column is given by its name, or its number from 1."""

    label: str | int | None = None
    ignore: Sequence[str | int] = ()
    keep: Sequence[str | int] = ()
    numeric_label: bool = False
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    encoding: str | None = None
    bad_rows: str = "stop"
    labelled: bool = True

    def checked(self) -> "ReadOptions":
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(
            self.separator or "", self.separator
        )
        if separator is not None and separator not in list(",;\t |:^~"):
            raise InputError(
                f"the separator must be tab, space or one of ,;|:^~, not {separator!r}"
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if self.bad_rows not in BAD_ROW_POLICIES:
            raise InputError(f"bad_rows must be stop, skip or pad, not {self.bad_rows!r}")
        if self.header is not None and self.header < 0:
            raise InputError("header is a line number, or 0 for a file that has none")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"there is no encoding called {self.encoding!r}") from None
        return self._replace(
            separator=separator, ignore=_as_list(self.ignore), keep=_as_list(self.keep)
        )


def _as_list(columns: str | int | Sequence[str | int]) -> Sequence[str | int]:
    return [columns] if isinstance(columns, str | int) else list(columns)
