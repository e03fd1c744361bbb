"""The rows of a CSV or ARFF file."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

from edge_ht._core import lib
from edge_ht.errors import InputError
from edge_ht.files.columns import IGNORED, Block, Column, Columns
from edge_ht.files.decimals import DecimalMarks
from edge_ht.files.layout import Attribute, Layout
from edge_ht.files.options import ReadOptions
from edge_ht.files.scanner import CELL_MARK, ROW_MARK, Place, Scanner, split_rows
from edge_ht.files.source import Source
from edge_ht.files.spreadsheet import plain_text
from edge_ht.values import TIMESTAMP, Spellings, excluded_reason, parse_value, unit_of

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 100_000
_JUDGED_VALUES = 5
_RISING_ROWS = 50  # a real reading may well rise in fewer
_TEXT_CELLS = 1 << 16  # in a block of rows as text
_FENCE = rb"```"
_TOTAL = rb"(?:grand |sub)?totals?"
_ANY_SUMMARY = _TOTAL + rb"|sum|average|mean"
_GAPS = (CELL_MARK * 2, CELL_MARK + ROW_MARK, ROW_MARK + CELL_MARK, ROW_MARK * 2)
_UNDECLARED = Attribute("")


class Delimited:
    def __init__(self, source: Source, layout: Layout, options: ReadOptions) -> None:
        self.layout = layout
        self.columns = Columns(source.name, options)
        self._ordered = [self.columns.add(name) for name in layout.names]
        self._source = source
        self._options = options
        self._attributes = layout.attributes or [_UNDECLARED] * len(layout.names)
        self._notes: list[str] = []
        self._skipped = 0
        self._ending: re.Pattern[bytes] | None = None  # a last line like this is not data
        self._scanner = Scanner(
            source, layout, self.columns, self._meaning, lambda index: self._decimals[index]
        )
        self._scanner.treat_bad_rows("skip")
        self._sample = self._read_sample()
        self._scanner.treat_bad_rows(options.bad_rows)
        self._decimals = DecimalMarks(self._sample, "." if layout.attributes else options.decimal)
        if not layout.attributes:
            self._ending = re.compile(_FENCE + b"|" + self._summary_row())

    @property
    def notes(self) -> list[str]:
        note = f"rows left out for having too few or too many cells: {self._skipped:,}"
        return self._notes + [note] * bool(self._skipped)

    @property
    def decimal(self) -> str:
        return "," if any(self._decimals[i] == "," for i in range(len(self._ordered))) else "."

    def _summary_row(self) -> bytes:
        """A pattern for one. Where the first column holds words, "Average" may be one of them."""
        cells, names = self._sample[0], _ANY_SUMMARY
        first = map(parse_value, cells[:_JUDGED_VALUES])
        if any(isinstance(v, str) and not excluded_reason(self.layout.names[0], v) for v in first):
            is_category = any(re.fullmatch(_TOTAL, cell.lower().encode()) for cell in cells[:-1])
            names = rb"(?!)" if is_category else _TOTAL
        return rb'(?i:"?(?:%s):?"?\s*[,;|\t])' % names

    def _read_sample(self) -> Sequence[Sequence[str]]:
        """The first cells of each column."""
        count = len(self._ordered)
        rows = min(max(_SAMPLE_CELLS // count, 3), _SAMPLE_ROWS)
        _, cells = self._scanner.cells(self._source.lines(), rows)
        return list(zip(*split_rows(cells.decode(errors="replace")), strict=True)) or [()] * count

    def choose_features(self) -> None:
        columns, options, names = self.columns, self._options, self.layout.names
        if options.labelled:
            wanted = names[-1] if options.label is None else options.label
            columns.label = columns.find(wanted, names, "--label")
            self._judge_label(names.index(columns.label))
        for name in columns.find_all(options.keep, names, "--keep"):
            columns.all[name].kept = True
        for name in columns.find_all(options.ignore, names, "--ignore"):
            columns.all[name].reason = IGNORED
        for index, column in enumerate(self._ordered):
            if column.name != columns.label and not column.reason:
                self._judge(index, column)

    def _judge_label(self, index: int) -> None:
        columns, attribute = self.columns, self._attributes[index]
        if attribute.type == "date":
            raise columns.bad_label("holds timestamps")
        columns.numeric_label |= attribute.type == "nominal"
        columns.assumed_classes = int(attribute.type == "numeric")  # the zero of a sparse row
        signs = ["-"] if "+" in self._sample[index] else []
        columns.declared_classes = {*attribute.values, *signs} - {"?"}

    def _judge(self, index: int, column: Column) -> None:
        attribute = self._attributes[index]
        cells = attribute.values or dict.fromkeys(self._sample[index])
        parsed = (parse_value(cell, self._decimals[index]) for cell in cells)
        values: list[float | str | None] = list(
            islice((value for value in parsed if value is not None), _JUDGED_VALUES)
        )
        column.kept |= bool(attribute.values)  # a declared category is no id, whatever its name
        if not column.kept:
            reasons = [excluded_reason(column.name, value) for value in values or [None]]
            if 2 * reasons.count(None) < len(reasons):
                column.reason = next(filter(None, reasons))
            elif attribute.type == "date":
                column.reason = TIMESTAMP
            elif self.layout.header_line is None and not attribute.type and self._is_count(index):
                column.reason = "a counter or a clock"
            elif len(self._sample[index]) >= _RISING_ROWS and all(self._steps_up(index)):
                # Only a note: a daemon, which sees one row at a time, would learn from it too.
                self._notes.append(
                    f"{column.name!r} rises in each of the first rows; if it is a counter or a "
                    "clock, leave it out with --ignore"
                )
        if column.reason:
            self._doubt_clock(index, column)
            return
        units = filter(None, map(unit_of, islice(cells, _JUDGED_VALUES)))
        column.unit = next(units, "")
        if attribute.values:
            column.spellings = Spellings(attribute.values)
            values = [self._value(index, cell) for cell in attribute.values[:1]]
            column.holds_codes = len(attribute.values) > 2 and all(
                isinstance(parse_value(cell), float) for cell in attribute.values
            )
        if values and all(isinstance(value, str) for value in values):
            self.columns.word_slot(column)
        else:
            self.columns.number_slot(column)

    def _doubt_clock(self, index: int, column: Column) -> None:
        """A daemon judges a field by its name and one value, so a file must too, but can say so."""
        numbers = [n for n in self._numbers(index) if isinstance(n, float)]
        falls = sum(a > b for a, b in pairwise(numbers))
        if column.reason == TIMESTAMP and 0.1 < falls / max(len(numbers), 1) < 0.9:
            self._notes.append(
                f"{column.name!r} is left out for its name, but it rises and falls as no clock "
                f"does; if it is a duration or a time of day, add --keep {column.name}"
            )

    def _numbers(self, index: int) -> Iterator[float | str | None]:
        return (parse_value(cell, self._decimals[index]) for cell in self._sample[index])

    def _steps_up(self, index: int) -> Iterator[bool]:
        for a, b in pairwise(self._numbers(index)):
            yield isinstance(a, float) and isinstance(b, float) and a < b

    def _is_count(self, index: int) -> bool:
        """Whether a nameless column is the logger's own count, which only a restart turns back."""
        rows = len(self._sample[index])
        if index > 0 or rows < 20 or sum(self._steps_up(index)) < 0.9 * rows:
            return False
        return all(n is None or str(n).endswith(".0") for n in self._numbers(index))

    def _value(self, index: int, cell: str, line: int = 0) -> float | str | None:
        try:
            value = self._decimals.parse(index, cell)
        except InputError as error:
            name = self.layout.names[index]
            raise InputError(f"{self._source.where(line)}, column {name!r}: {error}") from None
        if value is None and cell != "?" and cell in self._attributes[index].values:
            return cell  # the file declares it as a category, as with "none"
        return value

    def _meaning(self, index: int, cell: str, line: int) -> Place:
        column, cell = self._ordered[index], plain_text(cell)
        if column.name == self.columns.label:
            return 0, self.columns.code(cell)
        value = self._value(index, cell, line)
        if isinstance(value, str) and not column.kept and excluded_reason(column.name, value):
            return None
        return self.columns.place(column, value)

    def blocks(self, written: bool) -> Iterator[Block]:
        for text in self._texts():
            result, values, codes = self._scanner.values(text)
            cells = self._text(self._scanner.cells(text, result.rows)[1]) if written else None
            self._advance(result)
            if result.rows:
                yield self.columns.block(values, codes, self._source.position, cells)

    def _texts(self) -> Iterator[memoryview]:
        """Runs of lines to scan. The caller passes each scan's result to `_advance`."""
        source = self._source
        while text := source.lines():
            if not (source.exhausted and self._ending):
                yield text
                continue
            if dropped := source.drop_ending(self._ending):
                start = dropped[:40].decode(errors="replace")
                self._notes.append(f"the last line is left out: it is not data ({start!r})")
            self._ending = None

    def _advance(self, result: Any) -> None:
        """Passes over the rows of a scan, or deals with what stopped it before the first."""
        source, count = self._source, len(self._ordered)
        source.advance(result.consumed, result.lines)
        self._skipped += result.skipped
        if result.status == lib.EHT_SCAN_OK or result.rows:
            return
        too_long = result.status == lib.EHT_SCAN_RAGGED and result.cells > count
        if result.status == lib.EHT_SCAN_OPEN_QUOTE and not source.exhausted:
            source.read_more()
        elif source.is_cut_short and not too_long:
            self._notes.append(source.drop_cut_line())
        elif result.status == lib.EHT_SCAN_NO_MEMORY:
            raise MemoryError
        else:
            raise InputError(_fault(source.where(), result, count))

    def _text(self, cells: bytes) -> str:
        try:
            text = cells.decode()
        except UnicodeDecodeError as error:
            text = self._source.decode(cells, cells.count(ROW_MARK.encode(), 0, error.start))
        if not self.layout.attributes or not any(gap in ROW_MARK + text for gap in _GAPS):
            return text
        omitted = [attribute.default for attribute in self.layout.attributes]
        return "".join(
            CELL_MARK.join([cell or default for cell, default in zip(row, omitted, strict=True)])
            + ROW_MARK
            for row in split_rows(text)
        )

    def rows(self) -> Iterator[dict[str, Any]]:
        """Every cell as text, with numbers spelled as a message would spell them."""
        names = self.layout.names
        for text in self._texts():
            result, cells = self._scanner.cells(text, max(_TEXT_CELLS // len(names), 1))
            rows = split_rows(self._text(cells))
            for number, row in enumerate(rows):
                for index, cell in enumerate(row):
                    if cell.startswith("'"):
                        row[index] = plain_text(cell)
                    elif "," in cell or self._decimals[index] == ",":
                        row[index] = self._respelled(index, cell, number)
            self._advance(result)
            yield from (dict(zip(names, row, strict=True)) for row in rows)

    def _respelled(self, index: int, cell: str, line: int) -> str:
        value = self._value(index, cell, line)
        return repr(value) if isinstance(value, float) and set(cell) & set(".,") else cell


def _fault(where: str, result: Any, columns: int) -> str:
    cells = result.cells
    if result.status == lib.EHT_SCAN_OPEN_QUOTE:
        return f"{where}, column {cells + 1}: a quote is never closed"
    if result.status == lib.EHT_SCAN_BAD_INDEX:
        return (
            f"{where}: a sparse row is {{index value, ...}}, with rising indexes below {columns}, "
            "and no weight"
        )
    pad = ", and --bad-rows pad makes their last cells missing" if cells < columns else ""
    return (
        f"{where}, column {min(cells, columns) + 1}: the row has {cells} "
        f"{'cell' if cells == 1 else 'cells'} where {columns} are expected; "
        f"--bad-rows skip leaves such rows out{pad}"
    )
