"""Which columns are features, and where each one's values go in a block of rows."""

import math
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from edge_ht.display import listed
from edge_ht.errors import InputError, LimitError
from edge_ht.files.layout import check_column_count
from edge_ht.files.options import MAX_CLASSES, ReadOptions
from edge_ht.times import is_timestamp
from edge_ht.values import LONGEST_WORD, Spellings, class_key, label_text, parse_value

BLOCK_BYTES = 1 << 21
IGNORED = "ignored"
_FEW_CLASSES = 8
_MANY_CLASSES = 20
_MOST_NOTES = 5


class Block(NamedTuple):
    """Rows as the models take them. The next block may reuse its memory."""

    values: Any  # float64, rows x len(names); NaN is missing
    names: Sequence[Any]
    words: Mapping[int, Sequence[str]]  # column j of `values` holds indexes into words[j]
    codes: Any  # int32 indexes into `classes`; -1 for a row with no label
    classes: Sequence[Any]
    position: int  # bytes of the file read so far
    coded: Collection[int] = ()  # columns of `values` whose numbers stand for categories
    written: Any = None  # the rows as the file has them, if asked for
    key: str = ""  # which model the rows are for, where each device has its own

    def rows(self, start: int, stop: int) -> "Block":
        return self._replace(values=self.values[start:stop], codes=self.codes[start:stop])


class Column:
    """A column takes one slot in a row for its numbers, and another for its words."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.reason: str | None = None  # why it is left out
        self.judged = False
        self.kept = False  # a feature by the user's order, whatever it looks like
        self.number_slot: int | None = None
        self.word_slot: int | None = None
        self.holds_codes = False
        self.prose = False
        self.unit = ""  # that its first numbers have, for the scanner to pass over
        self.spellings: Spellings | None = None

    @property
    def kind(self) -> str | None:
        if self.word_slot is None:
            if self.number_slot is None:
                return None
            return "category" if self.holds_codes else "number"
        return "category" if self.number_slot is None else "number and category"


class Columns:
    def __init__(self, file: str, options: ReadOptions) -> None:
        self.all: dict[str, Column] = {}
        self.label: str | None = None
        self.slot_names: list[str] = []
        self.classes: list[str] = []
        self.declared_classes: Collection[str] = ()  # classes, even if they read as no label
        self.assumed_classes = 0  # the first few, which no row need have shown
        self.rows = 0
        self.generation = 0  # of the words' numbers
        self._file = file
        self.numeric_label = options.numeric_label
        self._words: dict[int, dict[str, int]] = {}
        self._coded: list[int] = []
        self._codes: dict[str, int] = {}
        self._only: set[str] | None = None
        self._taught: Mapping[str, Sequence[str]] = {}
        self._merged: dict[str | None, str] = {}  # a note for each column
        self._judged_classes = 0
        self._shown_names: list[str] = []
        self._shown_words: dict[int, list[str]] = {}

    def add(self, name: str) -> Column:
        check_column_count(len(self.all) + 1, self._file)
        return self.all.get(name) or self._admit(Column(name))

    def restrict(self, features: Mapping[str, Sequence[str]]) -> None:
        """To those of a model, each with the words that it was taught."""
        self._only = {name.casefold() for name in features}
        self._taught = {name.casefold(): words for name, words in features.items()} | {**features}
        for column in self.all.values():
            self._admit(column)

    def _admit(self, column: Column) -> Column:
        if self._only is not None:
            column.kept = column.name.casefold() in self._only
            column.reason = None if column.kept else IGNORED
        self.all[column.name] = column
        return column

    def find(self, wanted: str | int, names: Sequence[str], option: str) -> str:
        """The column with this name, in any letter case, or with this number."""
        if wanted in names:
            return str(wanted)
        text = str(wanted).strip().casefold()
        alike = [name for name in names if name.casefold() == text]
        if len(alike) == 1:
            return alike[0]
        if text.isdecimal() and 0 < int(text) <= len(names):
            return names[int(text) - 1]
        raise InputError(f"{option}: {self._file} has no column {wanted!r}; it has {listed(names)}")

    def find_all(self, wanted: Iterable[str | int], names: Sequence[str], option: str) -> list[str]:
        return [self.find(part, names, option) for part in split_lists(wanted, names)]

    @property
    def width(self) -> int:
        if not self.slot_names:  # a buffer cannot be zero columns wide
            self.slot_names.append("")
        return len(self.slot_names)

    def number_slot(self, column: Column) -> int:
        if column.number_slot is None:
            column.number_slot = len(self.slot_names)
            self._coded += [column.number_slot] * column.holds_codes
            self.slot_names.append(column.name)
        return column.number_slot

    def word_slot(self, column: Column) -> int:
        if column.word_slot is None:
            column.word_slot = len(self.slot_names)
            self.slot_names.append(column.name)
            self._words[column.word_slot] = {}
        return column.word_slot

    def place(self, column: Column, value: float | str | None) -> tuple[int, float] | None:
        """The slot that this value goes in, and the number that stands for it there."""
        if value is None:
            return None
        if not isinstance(value, str):
            return self.number_slot(column), value
        if len(value) > LONGEST_WORD:
            column.prose = True
            return None
        slot = self.word_slot(column)
        words = self._words[slot]
        if value not in words:
            value = self._spelling(column, value)
        return slot, words.setdefault(value, len(words))

    def _spelling(self, column: Column, word: str) -> str:
        name = column.name
        if column.spellings is None:
            taught = self._taught.get(name) or self._taught.get(name.casefold(), ())
            column.spellings = Spellings(taught)
        first = column.spellings.add(word)
        if first != word:
            self._merged[name] = f"{word!r} and {first!r} count as one category of {name!r}"
        return first

    @property
    def word_count(self) -> int:
        return sum(map(len, self._words.values()))

    def forget_words(self) -> None:
        """Numbers the words afresh, so that a column of unique ones cannot fill the memory."""
        self._words = {slot: {} for slot in self._words}
        self._shown_words = {}
        self.generation += 1

    def code(self, cell: object) -> int:
        label = label_text(cell)
        if label is None and cell in self.declared_classes:
            label = str(cell)
        if label is None:
            return -1
        key = label if label in self.declared_classes else class_key(label)
        if key not in self._codes:
            self._codes[key] = len(self.classes)
            self.classes.append(label)
        code = self._codes[key]
        if label != self.classes[code]:
            self._merged[self.label] = f"{label!r} and {self.classes[code]!r} count as one class"
        return code

    def block(self, values: Any, codes: Any, position: int, written: Any = None) -> Block:
        """Wraps flat buffers. Its lists are copies, since another thread reads on meanwhile."""
        rows, width = len(codes), self.width
        self.rows += rows
        if len(self.classes) > self._judged_classes:
            self._judge_label()
            self._judged_classes = len(self.classes)
        if len(self._shown_names) != len(self.slot_names):
            self._shown_names = list(self.slot_names)
        for slot, words in self._words.items():
            if slot not in self._shown_words or len(self._shown_words[slot]) != len(words):
                self._shown_words = {**self._shown_words, slot: list(words)}
        table = memoryview(values).cast("B")[: 8 * rows * width].cast("d", (rows, width))
        classes = list(self.classes)
        names, shown = self._shown_names, self._shown_words
        return Block(table, names, shown, codes, classes, position, tuple(self._coded), written)

    def _judge_label(self) -> None:
        shown = self.classes[self.assumed_classes :]
        if shown and is_timestamp(shown[0]):
            raise self.bad_label("holds timestamps")
        if not self.numeric_label and _is_continuous(shown, self.rows):
            raise self.bad_label(
                f"is a continuous number ({listed(shown, 4)})",
                " To predict this number, first sort it into bands, such as low and high. If each "
                "value is a class, say so with --numeric-label.",
            )
        if len(self.classes) > MAX_CLASSES:
            raise LimitError(*self.bad_label(f"has over {MAX_CLASSES} different values").args)

    def describe(self) -> dict[str, Any]:
        columns = [column for column in self.all.values() if column.name != self.label]
        prose = [column.name for column in columns if column.prose]
        notes = [f"text too long for a category is missing in {name!r}" for name in prose]
        notes += list(self._merged.values())[:_MOST_NOTES]
        if alike := _alike(self.classes):
            notes.append(f"{alike} count as two classes")
        for slot, words in self._words.items():
            if alike := _alike(words):
                notes.append(f"{alike} count as two categories of {self.slot_names[slot]!r}")
        return {
            "label": self.label,
            "features": {column.name: column.kind for column in columns if column.kind},
            "left_out": {c.name: c.reason or "has no values" for c in columns if not c.kind},
            "notes": notes,
        }

    def bad_label(self, fault: str, advice: str = "") -> InputError:
        others = [name for name in self.all if name != self.label]
        return InputError(
            f"{self._file}: the label, {self.label!r}, {fault}, but a label must name a class. "
            f"If another column does, choose it with --label (the others are {listed(others)}); "
            f"if none does, add one.{advice}"
        )


def split_lists(wanted: Iterable[str | int], names: Sequence[str]) -> list[str | int]:
    """Takes "a,b" as two columns, unless it is the name of one."""
    return [part for x in wanted for part in ([x] if x in names else str(x).split(","))]


def _alike(words: Iterable[str]) -> str | None:
    """The first two that were probably meant to be one."""
    seen: dict[str, str] = {}
    for word in words:
        first = seen.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)
        if first != word:
            return f"{first!r} and {word!r}"
    return None


def _is_continuous(classes: list[str], rows: int) -> bool:
    numbers = [value for text in classes if isinstance(value := parse_value(text), float)]
    count = len(numbers)
    if count < 0.9 * len(classes):
        return False
    if not all(number.is_integer() for number in numbers):
        return count > _FEW_CLASSES or count > max(3, rows / 2)
    if count <= _FEW_CLASSES:
        return False
    if min(numbers) in (-1, 0, 1) and max(numbers) <= MAX_CLASSES:  # codes for classes
        return False
    return count > min(_MANY_CLASSES, math.sqrt(rows))
