"""The user's names for what the core knows only by index: features, classes and categories."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from enum import Enum
from typing import Any, NamedTuple

from edge_ht._core import ffi, lib
from edge_ht._rows import SHOWN_WORD_LENGTH, date_types, scalar_types
from edge_ht.errors import InputError, InputTypeError

Name = str | int | float | tuple[Any, ...]  # only a feature's name may be a tuple


class Column(NamedTuple):
    name: Name
    words: bool  # its values index a list of words
    coded: bool = False  # its numbers stand for categories


def _from_numpy(value: Any) -> Any:
    """Turn a NumPy scalar into Python's, and let RowPath read its type from now on."""
    if (
        getattr(value, "ndim", 1)
        or getattr(getattr(value, "dtype", None), "kind", "O") not in "biufU"
    ):
        return value
    if type(value).__module__ == "numpy" and type(value).__name__ != "ndarray":
        scalar_types.add(type(value))
    return float(value) if value.dtype.kind == "f" else value.item()


def plain(value: Any, role: str) -> str | int | float:
    """Return a label or a name as a type that the model file can hold."""
    if type(value) in (str, int, bool):
        return value  # type: ignore[no-any-return]
    value = _from_numpy(value)
    if isinstance(value, str):
        return str.__str__(value)  # an enum's value, not its name
    if isinstance(value, int):
        return value if type(value) is bool else int(value)
    if not isinstance(value, float):
        raise InputTypeError(f"{role} must be a str, int, float or bool, not {value!r}")
    if not math.isfinite(value):
        raise InputError(f"{role} cannot be {value}")
    return float(value)


def label_name(value: Any) -> Any:
    """Return a label as a plain type where it has one, and any other hashable one as it is."""
    if type(value) in (str, int, bool):
        return value
    value = _from_numpy(value)
    if isinstance(value, str | int | float):
        return plain(value, "a label")
    try:
        hash(value)
    except TypeError:
        raise InputTypeError(f"a label must be hashable, as a str is, not {value!r}") from None
    if is_missing(value):
        raise InputTypeError(f"a label must be given to learn from, not {value!r}")
    return value


def feature_name(value: Any) -> Name:
    """Tuples come from River's n-grams and from pandas' column levels."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, tuple):
        return tuple(plain(part, "each part of a feature's name") for part in value)
    return plain(value, "a feature's name")


def is_missing(value: Any) -> bool:
    if type(value) in (str, int):
        return False
    if isinstance(value, numbers.Real):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def row_value(name: Any, value: Any) -> float | str:
    """Return a feature's value as a word or a number, NaN if it is missing."""
    if type(value) is float or isinstance(value, str):
        return value
    if is_missing(value):
        return math.nan
    if isinstance(value, date | time) or type(value).__name__ in ("datetime64", "Period"):
        date_types.add(type(value))
        return math.nan  # a tree would split on it, and the split would never hold again
    if type(value).__name__ == "timedelta64":
        value = value.astype("m8[us]").item()
    if isinstance(value, timedelta):
        return value.total_seconds()
    value = _from_numpy(value)
    if hasattr(value, "__float__") and not hasattr(value, "dtype"):
        try:
            return float(value)
        except (OverflowError, ValueError):  # a huge int; Decimal's signalling NaN
            return math.nan
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Enum):
        return value.name
    if type(value).__name__ == "Interval":  # a band from pandas.cut
        return str(value)
    raise InputTypeError(
        f"feature {name!r}: the argument must be a string, a number or None, "
        f"not {type(value).__name__}"
    )


def sort_key(name: Name) -> tuple[int, Any]:
    if isinstance(name, (int, str, float)):
        return isinstance(name, str), name
    if isinstance(name, tuple):
        return 2, [sort_key(part) for part in name]
    return 3, str(name)


def sorted_labels(labels: Collection[Any]) -> list[Any]:
    """In their own order, or where they have none, numbers before text."""
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=sort_key)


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
        self.width = 0  # the columns that a plain array must have; 0 if any number will do

    def shared(self) -> tuple[Any, ...]:
        """What RowPath reads. These are changed in place, never replaced."""
        return self.numbers, self.nominals, self.coded, self.classes, self.labels, self.words

    def count_features(self) -> int:
        return len(self.numbers) + len(self.nominals)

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
        for index, at in sorted((feature.index, at) for at, feature in enumerate(bound)):
            column = columns[at]
            indexes = self.nominals if bound[at].nominal else self.numbers
            if index < len(indexes):
                continue
            indexes[column.name] = index
            if bound[at].nominal and self.is_coded(column):
                self.coded[column.name] = index
            if type(column.name) is int:
                self.width = max(self.width, column.name + 1)

    def adopt_labels(self, labels: Sequence[Name], classes: Any) -> None:
        known = len(self.labels)
        for index, at in sorted((c, at) for at, c in enumerate(classes) if c >= known):
            self.classes[labels[at]] = index
            self.labels.append(labels[at])

    def name_categories(self, core: Any, count: int, by_key: Mapping[float, str]) -> None:
        """Find the newest categories among the words just taught."""
        nominal = ffi.new("uint32_t *")
        for category in range(len(self.words), count):
            word = by_key.get(lib.eht_category(core, category, nominal))
            self.words.append(word and word[:SHOWN_WORD_LENGTH])

    def words_by_feature(self, core: Any) -> dict[Name, list[str]]:
        features, nominal = list(self.nominals), ffi.new("uint32_t *")
        found: dict[Name, list[str]] = {}
        for category, word in enumerate(self.words):
            if word is not None:
                lib.eht_category(core, category, nominal)
                found.setdefault(features[nominal[0]], []).append(word)
        return found

    def relabel(self, labels: Sequence[Any]) -> None:
        self.labels[:] = labels
        self.classes.clear()
        self.classes.update((label, index) for index, label in enumerate(labels))

    def to_json(self) -> dict[str, Any]:
        return {
            "numbers": list(self.numbers),
            "nominals": list(self.nominals),
            "coded": [name for name in self.nominals if name in self.coded],
            "labels": self.labels,
            "words": self.words,
            "width": self.width,
        }

    def restore(self, stored: Mapping[str, Any]) -> None:
        def indexed(part: str) -> dict[Name, int]:
            names = [feature_name(tuple(n) if type(n) is list else n) for n in stored[part]]
            if len(set(names)) < len(names):
                raise ValueError(f"its {part} repeat")
            return {name: index for index, name in enumerate(names)}

        self.numbers, self.nominals = indexed("numbers"), indexed("nominals")
        self.coded = {name: self.nominals[name] for name in indexed("coded")}
        self.classes = indexed("labels")
        self.labels = list(self.classes)
        self.words = [None if word is None else str(word) for word in stored["words"]]
        self.width = int(stored["width"])
