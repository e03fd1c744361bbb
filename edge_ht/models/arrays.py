"""NumPy arrays and data frames to tables, and outcomes back to arrays."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_ht import _rows
from edge_ht._core import lib
from edge_ht.errors import InputError, InputTypeError, LimitError
from edge_ht.models.engine import Engine
from edge_ht.models.names import Name, Names, feature_name, is_missing, plain, row_value, sort_key
from edge_ht.models.table import Labels, Outcome, Table

_NUMBER_KINDS = "biuf"
_TEXT_KINDS = "OUT"
_PIECE = 1 << 13  # rows; take() widens its indexes, and this many stay in the cache


def _factorize(items: NDArray[Any] | list[Any]) -> tuple[NDArray[np.int32], list[Any]]:
    """Return codes and the items that they stand for. Equal items may get several codes."""
    if isinstance(items, list) or items.dtype.kind in "OT":
        objects = tuple(items if isinstance(items, list) else items.tolist())
        codes, distinct = _rows.factorize_objects(objects)
    else:
        items = np.ascontiguousarray(items)
        address = items.__array_interface__["data"][0]
        codes, packed = _rows.factorize_bytes(address, len(items), items.itemsize)
        distinct = np.frombuffer(packed, items.dtype).tolist()
    return np.frombuffer(codes, np.int32), distinct


def _doubles(array: Any) -> NDArray[np.float64]:
    doubles = np.ascontiguousarray(array, np.float64)
    return doubles if doubles.flags.aligned else doubles.copy()


def as_array(value: Any, exact: bool = False) -> NDArray[Any]:
    """With `exact`, whole numbers stay whole even beside missing ones."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        as_floats = value.dtype.kind in ("f" if exact else _NUMBER_KINDS)
        data = value.data if as_floats else value.data.astype(object)
        return np.where(np.ma.getmaskarray(value), np.nan, data)
    array = np.asarray(value)
    own_type = getattr(value, "dtype", None)
    if own_type is None and array.dtype.kind == "U":  # NumPy would turn a list's numbers into text
        return np.asarray(value, object)
    if exact and array.dtype.kind == "f" and not isinstance(own_type, np.dtype):
        return np.asarray(value.astype(object) if hasattr(value, "astype") else value, object)
    return array


def _split_column(name: Name, column: Any) -> tuple[Any, Any, list[str]]:
    """Return a column's numbers, and its indexes into its words. It may lack either."""
    if hasattr(column, "cat"):
        codes, distinct = column.cat.codes.to_numpy(), [*column.cat.categories, None]  # -1 is last
    else:
        items = as_array(column)
        if items.dtype.kind in _NUMBER_KINDS:
            return items, None, []
        if items.dtype.kind not in _TEXT_KINDS:
            raise InputTypeError(f"column {name!r} holds {items.dtype}, not numbers or text")
        if items.dtype.kind == "O" and all(type(item) is float or item is None for item in items):
            return items.astype(np.float64), None, []
        codes, distinct = _factorize(items)
    values = [row_value(name, item) for item in distinct]
    numbers = np.array([math.nan if isinstance(v, str) else v for v in values], np.float64)
    words: dict[str, int] = {}
    indexes = [words.setdefault(v, len(words)) if isinstance(v, str) else math.nan for v in values]
    return (
        numbers[codes] if np.isfinite(numbers).any() or not words else None,
        np.array(indexes, np.float64)[codes] if words else None,
        list(words),
    )


def _from_columns(columns: Sequence[tuple[Name, Any]], coded: Collection[Name]) -> Table:
    parts: list[NDArray[Any]] = []
    names: list[Name] = []
    all_words: dict[int, list[str]] = {}
    for name, column in columns:
        numbers, indexes, words = _split_column(name, column)
        parts += [part for part in (numbers, indexes) if part is not None]
        names += [name] * (len(parts) - len(names))
        if words:
            all_words[len(parts) - 1] = words
    positions = [at for at, name in enumerate(names) if name in coded]
    return Table(_doubles(np.array(parts, np.float64).T), names, all_words, positions)


def _from_frame(X: Any, nominal: Collection[Name]) -> Table:
    names = column_names(X)
    if len(set(names)) < len(names):
        raise InputError("X has two columns of the same name")
    kinds = list(X.dtypes)
    coded = {name for at, name in enumerate(names) if at in nominal and at not in names}
    if all(isinstance(kind, np.dtype) and kind.kind in _NUMBER_KINDS for kind in kinds):
        positions = [at for at, name in enumerate(names) if name in coded]
        return Table(_doubles(X.to_numpy(np.float64)), names, coded=positions)
    for name, kind in zip(names, kinds, strict=True):
        if getattr(kind, "name", None) == "category" and kind.categories.inferred_type != "string":
            coded.add(name)
    return _from_columns([(name, X[name]) for name in names], coded)


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def column_names(X: Any) -> list[Name]:
    if not is_frame(X):
        return list(range(X.shape[1]))
    labels = X.columns.tolist() if hasattr(X.columns, "tolist") else X.columns
    return [feature_name(label) for label in labels]


def as_table(X: Any, nominal: Collection[Name] = ()) -> Table:
    """Take a data frame's columns by name, and those of a 2-D array by position."""
    if isinstance(X, Table):
        return X
    if is_frame(X) and len(X.columns):
        return _from_frame(X, nominal)
    if hasattr(X, "toarray"):
        raise InputTypeError("X is sparse, which is not supported: pass X.toarray()")
    try:
        array = as_array(X)
    except ValueError:
        raise InputError("the rows of X differ in length") from None
    if array.ndim != 2 or not array.shape[1]:
        raise InputError(
            f"X must be 2-D, rows by at least one feature, but has shape {array.shape}"
        )
    columns = range(array.shape[1])
    for name in nominal:
        if name not in columns:
            raise InputError(
                f"nominal has {name!r}, but the columns of X are numbered 0 to {columns[-1]}"
            )
    if array.dtype.kind in _NUMBER_KINDS:
        return Table(_doubles(array), columns)
    return _from_columns(list(enumerate(array.T)), ())


def as_labels(y: Any, required: bool = False) -> Labels:
    """None, NaN and masked items are rows without a label."""
    items = y if isinstance(y, list) else as_array(y, exact=True)
    if not isinstance(items, list):
        if items.ndim != 1:
            raise InputError(f"y must be 1-D, one label a row, but has shape {items.shape}")
        if items.dtype.kind not in _NUMBER_KINDS + _TEXT_KINDS:
            raise InputTypeError(f"y holds {items.dtype}, not numbers or text")
    codes, distinct = _factorize(items)
    found: dict[Name, int] = {}
    merged = [
        -1 if is_missing(item) else found.setdefault(plain(item, "a label"), len(found))
        for item in distinct
    ]
    if len(found) < len(distinct):
        codes = np.array(merged, np.int32)[codes]
        if required and -1 in merged:
            raise InputError(f"y has no label for row {codes.argmin()}")
    return Labels(codes, list(found))


def as_weights(weights: Any, n_rows: int) -> NDArray[np.float64]:
    try:
        array = np.asarray(as_array(weights), np.float64)
    except (TypeError, ValueError):
        raise InputTypeError("sample_weight must hold numbers") from None
    if not array.ndim:
        return np.full(n_rows, array)
    if array.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {array.shape}, but X has {n_rows} rows")
    return _doubles(array)


def _checked_table(names: Names, X: Any, learning: bool) -> tuple[Table, int]:
    """Return the table, and its width if its columns go by position, else 0."""
    table = as_table(X, names.declared)
    width = 0 if table is X or is_frame(X) else table.names[-1] + 1
    if width and names.width not in (0, width):
        raise InputError(f"X has {width} columns, but the model was taught {names.width}")
    may_all_be_new = (learning and not width) or not names.count_features()
    if not may_all_be_new and not any(
        n in names.numbers or n in names.nominals for n in table.names
    ):
        raise InputError(
            "X has none of the features that the model was taught, such as "
            f"{next(iter(names.numbers or names.nominals))!r}; "
            "a data frame's columns go by name and an array's by position"
        )
    return table, width


def answer(engine: Engine, X: Any, **how: Any) -> Outcome:
    return engine.run_table(_checked_table(engine.names, X, learning=False)[0], **how)


def teach(
    engine: Engine, X: Any, y: Any, weights: Any, predict: bool = False, **how: Any
) -> Outcome:
    if y is None:
        raise InputError("learning requires y to be passed, but the target y is None")
    names = engine.names
    table, width = _checked_table(names, X, learning=True)
    labels = as_labels(y, required=not predict)
    if weights is None and len(labels.names) > lib.EHT_MAX_CLASSES:
        raise LimitError(
            f"y has {len(labels.names):,} distinct labels, "
            f"but a model holds at most {lib.EHT_MAX_CLASSES} classes"
        )
    if weights is not None:
        weights = as_weights(weights, len(table.values))
    outcome = engine.run_table(table, labels, weights, predict=predict, **how)
    if names.labels:
        names.width = max(names.width, width)  # the last columns may have been all missing
    return outcome


def label_array(labels: list[Name]) -> NDArray[Any]:
    """Objects, unless one NumPy type holds every label as it is."""
    array = np.array(labels)
    return array if labels and array.tolist() == labels else np.array(labels, object)


def predicted_labels(outcome: Outcome, labels: list[Name], masked: bool) -> NDArray[Any]:
    """The mask covers the rows that were answered before any label was learned."""
    codes = np.asarray(outcome.codes)
    known = label_array(labels) if labels else np.array([None])
    predicted = np.empty(len(codes), known.dtype)
    for start in range(0, len(codes), _PIECE):
        piece = slice(start, start + _PIECE)
        known.take(codes[piece], mode="clip", out=predicted[piece])
    return np.ma.MaskedArray(predicted, codes < 0) if masked else predicted


def sorted_probabilities(outcome: Outcome, labels: Sequence[Name]) -> NDArray[np.float64]:
    """Order the columns as `classes_`. Rows sum to 1 in doubles, as scikit-learn's metrics ask."""
    order = sorted(range(len(labels)), key=lambda index: sort_key(labels[index]))
    rows = np.asarray(outcome.probabilities).reshape(len(outcome.codes), outcome.stride)
    probabilities = rows.take(order, axis=1).astype(np.float64)
    probabilities /= np.maximum(np.einsum("ij->i", probabilities), 0.5)[:, None]
    return probabilities
