"""The user's names for what the core knows only by index: features, classes and categories."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from edge_ht._core import ffi, lib
from edge_ht.errors import InputError, InputTypeError

Name = str | int | float
SHOWN_WORD_LENGTH = 80


class Column(NamedTuple):
    name: Name
    words: bool  # its values index a list of words
    coded: bool = False  # its numbers stand for categories


def plain(value: Any, role: str) -> Name:
    """Return a label or a feature's name as a type that the model file can hold."""
    if hasattr(value, "dtype") and getattr(value, "ndim", 1) == 0 and value.dtype.kind in "biufU":
        value = value.item()
    if type(value) not in (str, int, float, bool):
        raise InputTypeError(f"{role} must be a str, int, float or bool, not {value!r}")
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{role} cannot be {value}")
    name: Name = value
    return name


def is_missing(value: Any) -> bool:
    if isinstance(value, numbers.Real):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas' own


def row_value(name: Any, value: Any) -> float | str:
    """Return a feature's value as a word or a number, NaN if it is missing."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return math.nan
    try:
        if hasattr(value, "__float__") and not getattr(value, "ndim", 0):
            return float(value)
    except OverflowError:
        return math.nan
    except (TypeError, ValueError):
        pass
    raise InputTypeError(
        f"feature {name!r}: the argument must be a string, a number or None, "
        f"not {type(value).__name__}"
    )


def sort_key(name: Name) -> tuple[bool, Name]:
    return isinstance(name, str), name


def word_key(word: str) -> float:
    utf8 = word.encode(errors="surrogatepass")
    return float(lib.eht_word_key(utf8, len(utf8)))


class Names:
    """Every dict is in the order of its indexes."""

    def __init__(self, declared: Iterable[Name] = ()) -> None:
        self.declared = frozenset(declared)  # the model's `nominal` argument
        self.numbers: dict[Name, int] = {}
        self.nominals: dict[Name, int] = {}
        self.coded: dict[Name, int] = {}  # the nominals whose numbers are categories
        self.classes: dict[Name, int] = {}
        self.labels: list[Name] = []
        self.words: list[str | None] = []  # by category; None for a numeric code
        self.array_width = 0  # of the plain arrays taught, whose last columns may be all missing

    def is_coded(self, column: Column) -> bool:
        name = column.name
        return (
            name in self.declared
            or name in self.coded
            or (column.coded and name not in self.numbers)
        )

    def index_of(self, column: Column) -> tuple[int, bool]:
        """Return a column's feature, or -1, and whether that is a nominal."""
        if column.words or self.is_coded(column):
            return self.nominals.get(column.name, -1), True
        return self.numbers.get(column.name, -1), False

    def adopt_features(self, columns: Sequence[Column], bound: Any) -> None:
        """Record the indexes that a call gave out."""
        for at in sorted(range(len(columns)), key=lambda at: bound[at].index):
            column, index = columns[at], bound[at].index
            if index < 0:
                continue
            if bound[at].nominal and self.is_coded(column):
                self.coded[column.name] = index
            (self.nominals if bound[at].nominal else self.numbers)[column.name] = index

    def adopt_labels(self, labels: Sequence[Name], classes: Any) -> None:
        known = len(self.labels)
        for index, at in sorted((c, at) for at, c in enumerate(classes) if c >= known):
            self.classes[labels[at]] = index
            self.labels.append(labels[at])

    def name_categories(self, core: Any, count: int, words: Iterable[str]) -> None:
        """Find the newest categories among the words just taught."""
        by_key = {word_key(word): word[:SHOWN_WORD_LENGTH] for word in words}
        nominal = ffi.new("uint32_t *")
        for category in range(len(self.words), count):
            self.words.append(by_key.get(lib.eht_category(core, category, nominal)))

    def width(self) -> int:
        """Return how many columns a plain array must have; 0 if any number will do."""
        positions = [name + 1 for name in (*self.numbers, *self.nominals) if type(name) is int]
        return max([self.array_width, *positions])

    def to_json(self) -> dict[str, Any]:
        return {
            "numbers": list(self.numbers),
            "nominals": list(self.nominals),
            "coded": [name for name in self.nominals if name in self.coded],
            "labels": self.labels,
            "words": self.words,
            "width": self.width(),
        }

    def restore(self, stored: Mapping[str, Any]) -> None:
        def indexed(part: str) -> dict[Name, int]:
            return {plain(name, part): index for index, name in enumerate(stored[part])}

        self.numbers, self.nominals = indexed("numbers"), indexed("nominals")
        self.coded = {name: self.nominals[name] for name in stored["coded"]}
        self.classes = indexed("labels")
        self.labels = list(self.classes)
        self.words = list(stored["words"])
        self.array_width = int(stored["width"])
        for part in ("numbers", "nominals", "labels"):
            if len(getattr(self, part)) != len(stored[part]):
                raise ValueError(f"its {part} repeat")
