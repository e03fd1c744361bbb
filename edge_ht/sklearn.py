"""The models as scikit-learn estimators, for its pipelines, searches and cross-validation.

They follow its conventions where these differ from edge_ht's: arguments are checked by `fit`,
predicting before that is an error, and the columns of X stay the same from call to call.
Rows are learned in order, so shuffle a table that is sorted by class.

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
from edge_ht.models import arrays
from edge_ht.models.engine import Engine
from edge_ht.models.names import Name, sort_key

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
        tags.input_tags.allow_nan = True
        return tags

    def _fitted_rows(self, X: Any) -> Any:
        """An array stands for the data frame that was fitted, and a frame for the array."""
        check_is_fitted(self)
        X = _rows(X)
        if not hasattr(self, "n_features_in_"):  # taught by dicts
            return X
        validate_data(self, X, reset=False, skip_check_array=True)
        given = arrays.column_names(X)
        if given == self._columns:
            return X
        table, fitted = arrays.as_table(X), dict(zip(given, self._columns, strict=True))
        return table._replace(names=[fitted[name] for name in table.names])

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, then learn rows in order."""
        X, y = _rows(X), _targets(y)
        if sample_weight is not None and not arrays.as_weights(sample_weight, len(X)).any():
            raise InputError("sample_weight must have a weight that is not zero")
        super().fit(X, y, sample_weight)
        validate_data(self, X, skip_check_array=True)
        self._columns = arrays.column_names(X)
        self._announced = frozenset(arrays.as_labels(y).names)
        return self

    def partial_fit(
        self: Self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn rows in order. `classes` get columns in predict_proba before they are taught."""
        announced = [] if classes is None else arrays.as_labels(classes).names
        if self.__sklearn_is_fitted__():
            super().partial_fit(self._fitted_rows(X), _targets(y), None, sample_weight)
        else:
            self.fit(X, y, sample_weight)
        self._announced = self._announced.union(announced)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        check_is_fitted(self)
        return arrays.label_array(sorted(self._announced.union(self.labels), key=sort_key))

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
    if arrays.is_frame(X):
        return X
    rows = X if hasattr(X, "toarray") else arrays.as_array(X)
    return check_array(rows, dtype=None, ensure_all_finite=False, input_name="X")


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
