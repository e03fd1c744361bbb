"""NumPy arrays and data frames to tables, and outcomes back to arrays."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_ht import _rows
from edge_ht.errors import InputError, InputTypeError
from edge_ht.models.names import Name, is_missing, plain, row_value, sort_key
from edge_ht.models.table import Labels, Outcome, Table


def _factorize(items: NDArray[Any]) -> tuple[NDArray[np.int32], list[Any]]:
    """Return codes and the items that they stand for. Equal objects may get several codes."""
    items = np.ascontiguousarray(items)
    codes, firsts = np.empty((2, len(items)), np.int32)
    count = _rows.factorize(
        items.ctypes.data, len(items), items.itemsize, codes.ctypes.data, firsts.ctypes.data
    )
    return codes, items[firsts[:count]].tolist()


def _doubles(array: NDArray[Any]) -> NDArray[np.float64]:
    return np.require(array, np.float64, "CA")


def _as_array(value: Any) -> NDArray[Any]:
    if np.ma.isMaskedArray(value):
        numeric = value.dtype.kind == "f"
        return np.where(
            np.ma.getmaskarray(value), np.nan, value.data if numeric else value.data.astype(object)
        )
    array = np.asarray(value)
    # NumPy would turn the numbers of a mixed list into text.
    mixed = array.dtype.kind == "U" and not hasattr(value, "dtype")
    return np.asarray(value, object) if mixed else array


def _split_columns(columns: Sequence[tuple[Name, Any]], coded: Collection[Name]) -> Table:
    """Build a table from columns that may hold words as well as numbers."""
    parts: list[NDArray[Any]] = []
    names: list[Name] = []
    words: dict[int, list[str]] = {}
    for name, column in columns:
        items = _as_array(column)
        if items.dtype.kind in "biuf":
            parts.append(items)
            names.append(name)
            continue
        if items.dtype.kind not in "OUT":
            raise InputTypeError(f"column {name!r} holds {items.dtype}, not numbers or text")
        codes, distinct = _factorize(items.astype(object) if items.dtype.kind == "T" else items)
        values = [row_value(name, item) for item in distinct]
        numbers = np.array([math.nan if isinstance(v, str) else v for v in values], np.float64)
        if np.isfinite(numbers).any() or not any(isinstance(value, str) for value in values):
            parts.append(numbers[codes])
            names.append(name)
        found: dict[str, int] = {}
        indexes = [
            found.setdefault(v, len(found)) if isinstance(v, str) else math.nan for v in values
        ]
        if found:
            words[len(parts)] = list(found)
            parts.append(np.array(indexes, np.float64)[codes])
            names.append(name)
    positions = [at for at, name in enumerate(names) if name in coded]
    return Table(_doubles(np.stack(parts, axis=1)), names, words, positions)


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def as_table(X: Any, nominal: Collection[Name] = ()) -> Table:
    """Take a data frame's columns by name, and those of a 2-D array by position."""
    if is_frame(X) and len(X.columns):
        names = [plain(name, "a column's name") for name in X.columns]
        if len(set(names)) < len(names):
            raise InputError("X has two columns of the same name")
        kinds = list(X.dtypes)
        by_position = {name for at, name in enumerate(names) if at in nominal and at not in names}
        coded = by_position | {
            n for n, kind in zip(names, kinds, strict=True) if str(kind) == "category"
        }
        if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds):
            positions = [at for at, name in enumerate(names) if name in coded]
            return Table(_doubles(X.to_numpy(np.float64)), names, coded=positions)
        return _split_columns([(name, X[name]) for name in names], coded)
    if hasattr(X, "toarray"):
        raise InputTypeError("X is sparse, which is not supported: pass X.toarray()")
    try:
        array = _as_array(X)
    except ValueError:
        raise InputError("the rows of X differ in length") from None
    if array.ndim != 2 or not array.shape[1]:
        raise InputError(
            f"X must be 2-D, rows by at least one feature, but has shape {array.shape}"
        )
    beyond = [at for at in nominal if type(at) is int and not 0 <= at < array.shape[1]]
    if beyond:
        raise InputError(f"nominal names column {beyond[0]}, but X has {array.shape[1]} columns")
    if array.dtype.kind in "biuf":
        return Table(_doubles(array), range(array.shape[1]))
    return _split_columns(list(enumerate(array.T)), ())


def as_labels(y: Any) -> Labels:
    """None, NaN and masked items are rows without a label."""
    items = _as_array(y)
    if items.ndim != 1:
        raise InputError(f"y must be 1-D, one label a row, but has shape {items.shape}")
    if items.dtype.kind not in "biufOUT":
        raise InputTypeError(f"y holds {items.dtype}, not numbers or text")
    codes, distinct = _factorize(items.astype(object) if items.dtype.kind == "T" else items)
    found: dict[Name, int] = {}
    merged = [
        -1 if is_missing(item) else found.setdefault(plain(item, "a label"), len(found))
        for item in distinct
    ]
    if len(found) < len(distinct):
        codes = np.array(merged, np.int32)[codes]
    return Labels(codes, list(found))


def as_weights(weights: Any, n_rows: int) -> NDArray[np.float64]:
    try:
        array = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        raise InputTypeError("sample_weight must hold numbers") from None
    if array.ndim and array.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {array.shape}, but X has {n_rows} rows")
    return _doubles(np.broadcast_to(array, n_rows))


def label_array(labels: Sequence[Name]) -> NDArray[Any]:
    return np.array(labels, object if len(set(map(type, labels))) != 1 else None)


def predicted_labels(outcome: Outcome, labels: Sequence[Name]) -> Any:
    """Return a masked array, masked where no label had yet been learned."""
    codes = np.asarray(outcome.codes)
    known = label_array(labels) if labels else np.array([None])
    return np.ma.MaskedArray(known.take(codes, mode="clip"), codes < 0)


def sorted_probabilities(outcome: Outcome, labels: Sequence[Name]) -> NDArray[np.float64]:
    """Order the columns as `classes_`. Rows sum to 1 in doubles, as scikit-learn's metrics ask."""
    order = sorted(range(len(labels)), key=lambda index: sort_key(labels[index]))
    rows = np.asarray(outcome.probabilities).reshape(len(outcome.codes), outcome.stride)
    probabilities = rows.take(order, axis=1).astype(np.float64)
    probabilities /= np.maximum(np.einsum("ij->i", probabilities), 0.5)[:, None]
    return probabilities
