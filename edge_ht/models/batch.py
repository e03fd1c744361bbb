"""The core's view of a call's rows. These objects keep alive all that their pointers lead to."""

from collections.abc import Sequence
from typing import Any

from edge_ht._core import ffi
from edge_ht.errors import InputError, InputTypeError
from edge_ht.models.names import Column, Name, Names, plain, row_value, sort_key, word_key


class Binding:
    """Which feature each column is. The core fills in those that it comes to learn."""

    def __init__(self, names: Names, columns: Sequence[Column]) -> None:
        self.columns = columns
        features = [names.index_of(column) for column in columns]
        distinct = {
            (column.name, nominal) for column, (_, nominal) in zip(columns, features, strict=True)
        }
        if len(distinct) < len(columns):
            raise InputError("two columns have the same name")
        self.bound = ffi.new("eht_input[]", features)
        self.order = ffi.NULL
        if any(index < 0 for index, _ in features):
            # By name, so that neither the order of keys nor that of columns shapes the model.
            order = sorted(range(len(columns)), key=lambda at: sort_key(columns[at].name))
            self.order = ffi.new("uint32_t[]", order)
        self.words: dict[int, list[str]] = {}
        self._keys: dict[int, Any] = {}

    def set_words(self, at: int, words: Sequence[str]) -> None:
        if self.words.get(at) != words:
            self._keys[at] = ffi.new("double[]", [*map(word_key, words), 0])
            self.bound[at].keys, self.bound[at].n_keys = self._keys[at], len(words)
            self.words[at] = list(words)


class Batch:
    def __init__(self, binding: Binding, values: Any, n_rows: int) -> None:
        self.binding = binding
        self.labels: Sequence[Name] = ()
        self.rows = ffi.new(
            "eht_rows *", [values, n_rows, len(binding.columns), binding.bound, binding.order]
        )
        self._held = [values]

    def teach(self, names: Names, codes: Any, labels: Sequence[Any], weights: Any) -> None:
        self.labels = [plain(label, "a label") for label in labels]
        if len(set(self.labels)) < len(self.labels):
            raise InputError("the names of the labels repeat")
        self.classes = ffi.new("int32_t[]", [names.classes.get(label, -1) for label in self.labels])
        rows = self.rows
        rows.labels, rows.classes, rows.n_labels, rows.weights = (
            codes,
            self.classes,
            len(labels),
            weights,
        )
        self._held += [codes, weights]


def single_row(names: Names, x: Any) -> Batch:
    if not hasattr(x, "items"):
        raise InputTypeError(f"x must be a dict of features, not {type(x).__name__}")
    row = [(plain(name, "a feature's name"), row_value(name, item)) for name, item in x.items()]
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
