"""The core's view of a call's rows. These objects keep alive all that their pointers lead to."""

import math
from array import array
from collections.abc import Sequence
from typing import Any

from edge_ht._core import ffi
from edge_ht.errors import InputError, InputTypeError
from edge_ht.models.names import (
    Column,
    Name,
    Names,
    feature_name,
    label_name,
    row_value,
    sort_key,
    word_key,
)


class Binding:
    """Which feature each column is. The core fills in those that it comes to learn."""

    def __init__(self, names: Names, columns: Sequence[Column]) -> None:
        self.columns = columns
        self._names, self._n_features = names, names.count_features()
        places = {(column.name, column.words): at for at, column in enumerate(columns)}
        if len(places) < len(columns):
            raise InputError("two columns have the same name")
        # A nominal may have both codes and words. The core takes one column for it: see merged().
        self._twins = [
            (at, places[name, False])
            for (name, words), at in places.items()
            if words and (name, False) in places and names.is_coded(columns[places[name, False]])
        ]
        features = [names.index_of(column) for column in columns]
        for words_at, _ in self._twins:
            features[words_at] = -1, True
        self.bound = ffi.new("eht_input[]", features)
        self.order = ffi.NULL
        if any(index < 0 for index, _ in features):
            # By name, so that neither the order of keys nor that of columns shapes the model.
            order = sorted(range(len(columns)), key=lambda at: sort_key(columns[at].name))
            self.order = ffi.new("uint32_t[]", order)
        self._words: dict[int, tuple[list[str], Any]] = {}

    def stale(self) -> bool:
        return self._n_features != self._names.count_features()

    def set_words(self, at: int, words: Sequence[str]) -> None:
        """A stream's list of words mostly grows, so only its new end is hashed."""
        known, keys = self._words.get(at, ([], ()))
        words = list(words)
        kept = len(known) if words[: len(known)] == known else 0
        if kept == len(known) == len(words) and at in self._words:
            return
        keys = ffi.new(
            "double[]", [*(keys[0:kept] if kept else ()), *map(word_key, words[kept:]), 0]
        )
        self._words[at] = words, keys
        self.bound[at].keys, self.bound[at].n_keys = keys, len(words)

    def words_by_key(self) -> dict[float, str]:
        found: dict[float, str] = {}
        for words, keys in self._words.values():
            found.update(zip(keys, words, strict=False))
        return found

    def merged(self, values: Any) -> Any:
        """Move the words of each nominal that has codes too into its column of codes, in a copy."""
        if not self._twins:
            return values
        copy = array("d", ffi.buffer(values)[:])
        for words_at, codes_at in self._twins:
            words, keys = self._words[words_at]
            for row in range(0, len(copy), len(self.columns)):
                if 0 <= (index := copy[row + words_at]) < len(words):
                    copy[row + codes_at] = keys[int(index)]
                copy[row + words_at] = math.nan
        return ffi.from_buffer("double[]", copy)


class Batch:
    def __init__(self, binding: Binding, values: Any, n_rows: int) -> None:
        self.binding = binding
        self.labels: Sequence[Name] = ()
        self.n_new_labels = 0
        self.rows = ffi.new(
            "eht_rows *", [values, n_rows, len(binding.columns), binding.bound, binding.order]
        )
        self._held = [values]

    def teach(self, names: Names, codes: Any, labels: Sequence[Any], weights: Any) -> None:
        self.labels = [label_name(label) for label in labels]
        if len(set(self.labels)) < len(self.labels):
            raise InputError("the names of the labels repeat")
        classes = [names.classes.get(label, -1) for label in self.labels]
        self.n_new_labels = classes.count(-1)
        self.classes = ffi.new("int32_t[]", classes)
        rows = self.rows
        rows.labels, rows.classes, rows.n_labels = codes, self.classes, len(labels)
        if weights is not None:
            rows.weights = weights
        self._held += [codes, weights]


def single_row(names: Names, x: Any) -> Batch:
    if not hasattr(x, "items"):
        raise InputTypeError(f"x must be a dict of features, not {type(x).__name__}")
    row = [(feature_name(name), row_value(name, item)) for name, item in x.items()]
    binding = Binding(names, [Column(name, isinstance(value, str)) for name, value in row])
    values = ffi.new("double[]", len(row))
    for at, (_, value) in enumerate(row):
        if isinstance(value, str):
            binding.set_words(at, [value])
        else:
            values[at] = value
    return Batch(binding, values, 1)


def typed_buffer(name: str, source: Any, c_type: str, shape: tuple[int, ...]) -> Any:
    """Point to the items of a C-ordered buffer of doubles or int32_t, without a copy."""
    view = memoryview(source)
    formats = "d" if c_type == "double" else "il"
    if view.format not in formats or view.itemsize != ffi.sizeof(c_type) or not view.c_contiguous:
        raise InputTypeError(f"{name} must be a C-ordered array of {c_type}")
    if view.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {view.shape}")
    return ffi.from_buffer(f"{c_type}[]", source)
