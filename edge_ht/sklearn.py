"""The models as scikit-learn estimators, for its pipelines, searches and cross-validation.

They follow its conventions where these differ from edge_ht's: arguments are checked by `fit`,
predicting before that is an error, and the columns of X stay the same from call to call.
Rows are learned in order, but `fit` first shuffles a table that is sorted by class.

>>> from sklearn.datasets import load_iris
>>> from sklearn.model_selection import cross_val_score
>>> bool(cross_val_score(LMHT(), *load_iris(return_X_y=True)).mean() > 0.9)
True
"""

import functools
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from edge_ht import models
from edge_ht.errors import InputError
from edge_ht.models import arrays, frames
from edge_ht.models.engine import Engine
from edge_ht.models.names import Name, sorted_labels

Self = TypeVar("Self", bound="_Estimator")


class _Estimator(ClassifierMixin, BaseEstimator, models.Model):  # type: ignore[misc]
    _announced: frozenset[Name] = frozenset()  # classes that may not have been taught yet

    def _start(self) -> None:
        """scikit-learn's constructors only store their arguments."""

    @functools.cached_property
    def _engine(self) -> Engine:  # type: ignore[override]
        self._use(engine := self._new_engine())
        return engine

    def __sklearn_is_fitted__(self) -> bool:
        return "_engine" in vars(self) and bool(self.labels)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fitted_rows(self, X: Any) -> Any:
        """An array stands for the data frame that was fitted, and a frame for the array."""
        check_is_fitted(self)
        X = _rows(X)
        if not hasattr(self, "n_features_in_"):  # taught by dicts
            return X
        validate_data(self, X, reset=False, skip_check_array=True)
        given = frames.column_names(X)
        if given == self._columns:
            return X
        table, fitted = frames.as_table(X), dict(zip(given, self._columns, strict=True))
        return table._replace(names=[fitted[name] for name in table.names])

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, then learn the rows: in order, unless they are sorted by class."""
        self._begin(X, y, sample_weight, may_shuffle=True)
        return self

    def _begin(self, X: Any, y: Any, weights: Any, may_shuffle: bool) -> None:
        X, y = _rows(X), _targets(y)
        if weights is not None and not (weights := arrays.as_weights(weights, len(X))).any():
            raise InputError("sample_weight must have a weight that is not zero")
        labels = arrays.as_labels([] if y is None else y, required=True)
        if may_shuffle and _is_sorted_by_class(labels) and len(X) == len(y):
            nominal = self._new_engine().names.declared
            super().fit(*_shuffled(frames.as_table(X, nominal), y, weights))
        else:
            super().fit(X, y, weights)
        validate_data(self, X, skip_check_array=True)
        self._columns = frames.column_names(X)
        self._announced = frozenset(labels.names)

    def partial_fit(
        self: Self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn rows in order. `classes` get columns in predict_proba before they are taught."""
        announced = arrays.as_classes(classes)
        if self.__sklearn_is_fitted__():
            super().partial_fit(self._fitted_rows(X), _targets(y), None, sample_weight)
        else:
            self._begin(X, y, sample_weight, may_shuffle=False)
        self._announced = self._announced.union(announced)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        check_is_fitted(self)
        return arrays.label_array(sorted_labels(self._announced.union(self.labels)))

    def predict(self, X: Any) -> NDArray[Any]:
        return super().predict(self._fitted_rows(X))

    def predict_proba(self, X: Any) -> NDArray[Any]:
        with self._lock:
            probabilities = super().predict_proba(self._fitted_rows(X))
            classes, taught = self.classes_.tolist(), set(self.labels)
        if len(classes) == len(taught):
            return probabilities
        widened = np.zeros((len(probabilities), len(classes)))
        widened[:, [label in taught for label in classes]] = probabilities
        return widened


def _rows(X: Any) -> Any:
    if frames.is_frame(X):
        return X
    rows = frames.as_array(frames.dense(X))
    return check_array(rows, dtype=None, ensure_all_finite=False, input_name="X")


def _is_sorted_by_class(labels: models.Labels) -> bool:
    """A model would take each new class of such a table for a change in the stream."""
    return 1 < len(labels.names) == 1 + np.count_nonzero(np.diff(labels.codes))


def _shuffled(table: models.Table, y: Any, weights: Any) -> tuple[models.Table, Any, Any]:
    order = np.random.RandomState(0).permutation(len(y))  # its numbers never change
    table = table._replace(values=table.values[order])
    return table, y[order], None if weights is None else weights[order]


def _targets(y: Any) -> Any:
    if y is None:
        return None
    y = column_or_1d(y, warn=True)
    if y.dtype.kind in "fc":  # catches the targets of a regression
        check_classification_targets(y)
    return y


class CompactGAHT(_Estimator, models.CompactGAHT):
    __doc__ = models.CompactGAHT.__doc__


class LMHT(_Estimator, models.LMHT):
    __doc__ = models.LMHT.__doc__


class GAHT(_Estimator, models.GAHT):
    __doc__ = models.GAHT.__doc__


class ARF(_Estimator, models.ARF):
    __doc__ = models.ARF.__doc__


class LMHTForest(_Estimator, models.LMHTForest):
    __doc__ = models.LMHTForest.__doc__
