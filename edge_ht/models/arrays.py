"""Arrays of labels and weights on their way to the core, and its outcomes on their way back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_ht._core import lib
from edge_ht.errors import InputError, InputTypeError, LimitError
from edge_ht.models.engine import Engine
from edge_ht.models.frames import NUMBER_KINDS, TEXT_KINDS, as_array, as_table, doubles, factorize
from edge_ht.models.names import Names, is_missing, label_name, sorted_labels
from edge_ht.models.table import Labels, Outcome, Table

_PIECE = 1 << 13  # rows; take() widens its indexes, and this many stay in the cache


def _label_column(y: Any) -> Any:
    if isinstance(y, list | tuple):
        return list(y)
    if getattr(y, "ndim", 0) == 1 and hasattr(y, "factorize") and y.dtype.kind == "O":
        return y
    items = as_array(y, exact=True)
    if items.shape[1:] == (1,):
        items = items[:, 0]
    if items.ndim != 1:
        raise InputError(f"y must be 1-D, one label a row, but has shape {items.shape}")
    if items.dtype.kind not in NUMBER_KINDS + TEXT_KINDS:
        raise InputTypeError(f"y holds {items.dtype}, not numbers or text")
    return items


def as_labels(y: Any, required: bool = False) -> Labels:
    """None, NaN and masked items are rows without a label."""
    codes, distinct = factorize(_label_column(y))
    found: dict[Any, int] = {}
    merged = [
        -1 if is_missing(item) else found.setdefault(label_name(item), len(found))
        for item in distinct
    ]
    if len(found) < len(distinct):
        codes = np.array(merged, np.int32)[codes]
        if required and -1 in merged:
            raise InputError(f"y has no label for row {codes.argmin()}")
    return Labels(codes, list(found))


def as_classes(classes: Any) -> Sequence[Any]:
    """The third argument of partial_fit, where weights are easily passed by mistake."""
    if classes is None:
        return []
    labels = as_labels(list(classes))
    if len(labels.names) < len(labels.codes) or len(labels.names) > lib.EHT_MAX_CLASSES:
        raise InputError("classes must list each class once; weights go in sample_weight=")
    return labels.names


def as_weights(weights: Any, n_rows: int) -> NDArray[np.float64]:
    try:
        array = np.asarray(as_array(weights), np.float64)
    except (TypeError, ValueError):
        raise InputTypeError("sample_weight must hold numbers") from None
    if not array.ndim:
        return np.full(n_rows, array)
    if array.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {array.shape}, but X has {n_rows} rows")
    return doubles(array)


def _checked_table(names: Names, X: Any, learning: bool) -> Table:
    table = as_table(X, names.declared)
    width = table.width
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
    return table


def answer(engine: Engine, X: Any, **how: Any) -> Outcome:
    return engine.run_table(_checked_table(engine.names, X, learning=False), **how)


def teach(
    engine: Engine, X: Any, y: Any, weights: Any, predict: bool = False, **how: Any
) -> Outcome:
    if y is None:
        raise InputError("learning requires y to be passed, but the target y is None")
    names = engine.names
    table = _checked_table(names, X, learning=True)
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
        names.width = max(names.width, table.width)  # the last columns may have been all missing
    return outcome


def accuracy(outcome: Outcome, names: Names, y: Any, weights: Any) -> float:
    labels, n_rows = as_labels(y, required=True), len(outcome.codes)
    if len(labels.codes) != n_rows or not n_rows:
        raise InputError(f"X has {n_rows} rows and y has {len(labels.codes)} labels")
    classes = np.array([names.classes.get(label, -2) for label in labels.names])
    weights = None if weights is None else as_weights(weights, n_rows)
    return float(np.average(classes[labels.codes] == np.asarray(outcome.codes), weights=weights))


def label_array(labels: list[Any]) -> NDArray[Any]:
    """Objects, unless one NumPy type holds every label as it is."""
    if labels and all(isinstance(label, str | int | float) for label in labels):
        array = np.array(labels)
        if array.tolist() == labels:
            return array
    return np.fromiter(labels, object, len(labels))


def predicted_labels(outcome: Outcome, labels: list[Any], masked: bool) -> NDArray[Any]:
    """The mask covers the rows that were answered before any label was learned."""
    codes = np.asarray(outcome.codes)
    known = label_array(labels) if labels else np.array([None])
    predicted = np.empty(len(codes), known.dtype)
    for start in range(0, len(codes), _PIECE):
        piece = slice(start, start + _PIECE)
        known.take(codes[piece], mode="clip", out=predicted[piece])
    return np.ma.MaskedArray(predicted, codes < 0) if masked else predicted


def sorted_probabilities(outcome: Outcome, labels: list[Any]) -> NDArray[np.float64]:
    """Order the columns as `classes_`. Rows sum to 1 in doubles, as scikit-learn's metrics ask."""
    indexes = {label: index for index, label in enumerate(labels)}
    order = [indexes[label] for label in sorted_labels(labels)]
    rows = np.asarray(outcome.probabilities).reshape(len(outcome.codes), outcome.stride)
    probabilities = np.empty((len(rows), len(order)))
    step = 2 * _PIECE // max(len(order), 1)
    for start in range(0, len(rows), step):
        by_class = rows[start : start + step].T[order].astype(np.float64)
        by_class /= np.maximum(by_class.sum(axis=0), 0.5)
        probabilities[start : start + step] = by_class.T
    return probabilities
