"""Turns arrays, data frames and lists of rows into tables."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_ht import _rows
from edge_ht.errors import InputError, InputTypeError, LimitError
from edge_ht.models.names import Name, feature_name, row_value
from edge_ht.models.table import Table

NUMBER_KINDS = "biuf"
TEXT_KINDS = "OSUT"
_MOST_SPARSE_CELLS = 1 << 25  # 256 MiB once the zeros are filled in


def _address(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def _has_own_type(column: Any) -> bool:
    """Whether this is a pandas column of a type that NumPy lacks, such as category or string."""
    return hasattr(column, "factorize") and not isinstance(column.dtype, np.dtype)


def factorize(items: Any) -> tuple[NDArray[np.int32], list[Any]]:
    """Return codes and the items that they stand for. Equal items may get several codes."""
    if _has_own_type(items):
        codes, distinct = items.factorize(use_na_sentinel=False)
        return codes.astype(np.int32), list(distinct)
    if isinstance(items, list) or items.dtype.kind in "OT":
        objects = tuple(items if isinstance(items, list) else items.tolist())
        codes, distinct = _rows.factorize_objects(objects)
    else:
        items = np.ascontiguousarray(items)
        codes, packed = _rows.factorize_bytes(_address(items), len(items), items.itemsize)
        distinct = np.frombuffer(packed, items.dtype).tolist()
    return np.frombuffer(codes, np.int32), distinct


def doubles(array: Any) -> NDArray[np.float64]:
    result = np.ascontiguousarray(array, np.float64)
    return result if result.flags.aligned else result.copy()


def _plain_numbers(array: NDArray[Any]) -> NDArray[Any] | None:
    """The array as numbers, if it holds nothing else but None."""
    if array.dtype.kind != "O":
        return array if array.dtype.kind in NUMBER_KINDS else None
    objects = np.ascontiguousarray(array)
    packed = _rows.pack_numbers(_address(objects), objects.size)
    return None if packed is None else np.frombuffer(packed).reshape(array.shape)


def as_array(value: Any, exact: bool = False) -> NDArray[Any]:
    """With `exact`, whole numbers stay whole even beside missing ones."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        as_floats = value.dtype.kind in ("f" if exact else NUMBER_KINDS)
        data = value.data if as_floats else value.data.astype(object)
        return np.where(np.ma.getmaskarray(value), np.nan, data)
    array = np.asarray(value)
    own_type = getattr(value, "dtype", None)
    if own_type is None and array.dtype.kind in "SU":  # NumPy turns a list's numbers into text
        return np.asarray(value, object)
    if exact and array.dtype.kind == "f" and not isinstance(own_type, np.dtype):
        return np.asarray(value.astype(object) if hasattr(value, "astype") else value, object)
    return array


def _split_column(name: Name, column: Any) -> tuple[Any, Any, list[str]]:
    """Return a column's numbers, and its indexes into its words. It may lack either."""
    kind = column.dtype.kind if _has_own_type(column) else None
    if kind not in ("O", "U", "M"):
        column = as_array(column)
        kind = column.dtype.kind
        if (numbers := _plain_numbers(column)) is not None:
            return numbers, None, []
    if kind == "M":  # as a single date is: see row_value
        return np.full(len(column), math.nan), None, []
    if kind == "m":
        return column / np.timedelta64(1, "s"), None, []
    if kind not in TEXT_KINDS:
        raise InputTypeError(f"column {name!r} holds {column.dtype}, not numbers or text")
    codes, distinct = factorize(column)
    values = [row_value(name, item) for item in distinct]
    numbers = np.array([math.nan if isinstance(v, str) else v for v in values], np.float64)
    words: dict[str, int] = {}
    indexes = [words.setdefault(v, len(words)) if isinstance(v, str) else math.nan for v in values]
    return (
        numbers[codes] if np.isfinite(numbers).any() or not words else None,
        np.array(indexes, np.float64)[codes] if words else None,
        list(words),
    )


def _from_columns(columns: Sequence[tuple[Name, Any]], coded: Collection[Name] = ()) -> Table:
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
    return Table(doubles(np.array(parts, np.float64).T), names, all_words, positions)


def _coded_by_position(names: list[Name], nominal: Collection[Name]) -> set[Name]:
    return {name for at, name in enumerate(names) if at in nominal and at not in names}


def _from_frame(X: Any, nominal: Collection[Name]) -> Table:
    names = column_names(X)
    if len(set(names)) < len(names):
        raise InputError("X has two columns of the same name")
    kinds = list(X.dtypes)
    coded = _coded_by_position(names, nominal)
    if all(isinstance(kind, np.dtype) and kind.kind in NUMBER_KINDS for kind in kinds):
        positions = [at for at, name in enumerate(names) if name in coded]
        return Table(doubles(X.to_numpy(np.float64)), names, coded=positions)
    for name, kind in zip(names, kinds, strict=True):
        is_category = getattr(kind, "name", None) == "category"
        if is_category and kind.categories.inferred_type not in ("string", "interval"):
            coded.add(name)
    return _from_columns([(name, X[name]) for name in names], coded)


def _from_dicts(rows: NDArray[Any]) -> Table:
    columns = [
        (feature_name(key), np.fromiter((row.get(key) for row in rows), object, len(rows)))
        for key in {key: None for row in rows for key in row}
    ]
    if not columns:
        raise InputError("the rows of X have no features")
    return _from_columns(columns)


def _from_array(array: NDArray[Any], nominal: Collection[Name]) -> Table:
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
    if (numbers := _plain_numbers(array)) is not None:
        return Table(doubles(numbers), columns, width=len(columns))
    return _from_columns(list(enumerate(array.T)))._replace(width=len(columns))


def dense(X: Any) -> Any:
    """Fills in the zeros of a sparse matrix."""
    if not hasattr(X, "toarray"):
        return X
    if math.prod(X.shape) > _MOST_SPARSE_CELLS:
        rows = max(_MOST_SPARSE_CELLS // X.shape[-1], 1)
        raise LimitError(f"X is sparse, and too large to fill in: pass {rows:,} rows at a time")
    return X.toarray()


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def column_names(X: Any) -> list[Name]:
    if not is_frame(X):
        return list(range(X.shape[1]))
    labels = X.columns.tolist() if hasattr(X.columns, "tolist") else X.columns
    return [feature_name(label) for label in labels]


def as_table(X: Any, nominal: Collection[Name] = ()) -> Table:
    """Take the columns of a 2-D array by position, and all others by name."""
    if isinstance(X, Table):
        return X
    if is_frame(X) and len(X.columns):
        return _from_frame(X, nominal)
    X = dense(X)
    try:
        array = as_array(X)
    except ValueError:
        raise InputError("the rows of X differ in length") from None
    if array.ndim == 1 and array.dtype.names:
        names = [*map(feature_name, array.dtype.names)]
        columns = [(name, array[str(name)]) for name in names]
        return _from_columns(columns, _coded_by_position(names, nominal))
    if array.ndim == 1 and len(array) and all(isinstance(row, Mapping) for row in array):
        return _from_dicts(array)
    return _from_array(array, nominal)
