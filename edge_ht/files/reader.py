"""One interface to every format."""

import math
import os
import re
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from edge_ht.errors import InputError
from edge_ht.files.columns import Block
from edge_ht.files.delimited import Delimited
from edge_ht.files.dialect import read_csv_head
from edge_ht.files.options import ReadOptions
from edge_ht.files.prefetch import prefetch
from edge_ht.files.source import Source

if TYPE_CHECKING:
    from edge_ht.files.json_lines import JsonLines

Row = dict[str, float | str | None]

_FIRST_TEXT = re.compile(rb"^[ \t]*(?!%|#|//|```)(\S.{0,15})", re.MULTILINE)
_JSON_START = re.compile(rb"\{|\[\s*([{\[]|$)")


class Reader:
    """A file's rows, read once and in constant memory. Iterating gives (features, label) pairs.

    The format is found from the content. `path` is "-" for standard input.
    """

    def __init__(self, path: str | os.PathLike[str], options: ReadOptions) -> None:
        self.options = options = options.checked()
        self.seconds = 0.0  # of CPU time spent on the rows
        self._started = False
        self._source = Source(path, options.encoding)
        self.name, self.size = self._source.name, self._source.size
        try:
            self.format, self._rows = _open_format(self._source, options)
        except BaseException:
            self._source.close()
            raise
        self.layout = self._rows.layout
        self.columns = self._rows.columns

    def choose_features(self, only: Mapping[str, Sequence[str]] | None = None) -> "Reader":
        """Settles the label and the features. `only` has a model's, each with its known words."""
        try:
            if only is not None:
                self.columns.restrict(only)
            self._rows.choose_features()
        except BaseException:
            self._source.close()
            raise
        return self

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._started:  # otherwise the thread that reads it closes it
            self._source.close()

    @property
    def decimal(self) -> str:
        return self._rows.decimal

    @property
    def position(self) -> int:
        return self._source.position

    @property
    def nominal(self) -> list[str]:
        """Columns whose numbers are declared to be categories: a model's `nominal` argument."""
        return [column.name for column in self.columns.all.values() if column.holds_codes]

    def _start(self) -> None:
        if self._started:
            raise InputError(f"{self.name} has been read already; call read() again")
        self._started = True

    def blocks(self, written: bool = False) -> Generator[Block, None, None]:
        """Rows in bulk, read ahead on another thread. A block lasts until the next is asked for."""
        self._start()
        return prefetch(self._blocks(written))

    def _blocks(self, written: bool) -> Generator[Block, None, None]:
        started = time.thread_time()
        try:
            yield from self._rows.blocks(written)
        finally:
            self._source.close()
            self.seconds = time.thread_time() - started
        if not self.columns.rows:
            raise InputError(f"{self.name} has no rows")

    def cells(self) -> Iterator[dict[str, Any]]:
        """Each row with all its columns, as a message would carry it."""
        self._start()
        try:
            yield from self._rows.rows()
        finally:
            self._source.close()

    def __iter__(self) -> Iterator[tuple[Row, str | None]]:
        for block in self.blocks():
            blank: Row = dict.fromkeys(filter(None, block.names))
            for values, code in zip(block.values.tolist(), block.codes, strict=True):
                row = blank.copy()
                for slot, value in enumerate(values):
                    if not math.isnan(value):
                        words = block.words.get(slot)
                        row[block.names[slot]] = value if words is None else words[int(value)]
                yield row, block.classes[code] if code >= 0 else None

    def describe(self) -> dict[str, Any]:
        """How the file has been read so far."""
        columns = self.columns.describe()
        return {
            "name": self.name,
            "format": self.format,
            "separator": self.layout and self.layout.separator,
            "decimal": self.decimal,
            "header_line": self.layout and self.layout.header_line,
            **columns,
            "notes": self._rows.notes + columns["notes"],
        }


def _open_format(source: Source, options: ReadOptions) -> tuple[str, "Delimited | JsonLines"]:
    first = _FIRST_TEXT.search(source.peek(1 << 17).replace(b"\r", b"\n"))
    start = first[1].lower() if first else b""
    if start.startswith((b"@relation", b"@attribute")):
        from edge_ht.files.arff import read_arff_head

        return "arff", Delimited(source, read_arff_head(source), options)
    if _JSON_START.match(start):
        from edge_ht.files.json_document import is_document, object_lines
        from edge_ht.files.json_lines import JsonLines

        if first and is_document(first.string[first.start() :]):
            source.rewrite(partial(object_lines, source.name), "object")
        return "jsonl", JsonLines(source, options)
    return "csv", Delimited(source, read_csv_head(source, options), options)


def read(path: str | os.PathLike[str], **options: Any) -> Reader:
    """Opens a CSV, TSV, JSON or ARFF file, plain or packed with gzip, bzip2 or xz.

        for x, y in edge_ht.read("office.csv", label="occupied"):
            model.learn_one(x, y)

    Features are numbers, words, or None where missing. The label is text, or None. `options` are
    the fields of `edge_ht.files.ReadOptions`.
    """
    return Reader(path, _options(options)).choose_features()


def read_rows(path: str | os.PathLike[str], **options: Any) -> Iterator[dict[str, Any]]:
    """Each row with all its columns and its text uninterpreted, as a message would carry it."""
    return Reader(path, _options(options)).cells()


def _options(given: dict[str, Any]) -> ReadOptions:
    if unknown := given.keys() - ReadOptions._fields:
        raise InputError(
            f"there is no option {min(unknown)!r}; there are {', '.join(ReadOptions._fields)}"
        )
    return ReadOptions(**given)
