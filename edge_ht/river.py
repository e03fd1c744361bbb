"""The models as River classifiers, for River's pipelines, ensembles and evaluation.

>>> from river import preprocessing
>>> model = preprocessing.StandardScaler() | LMHT()
>>> model.learn_one({"co2": 420}, "empty")
>>> model.predict_one({"co2": 450})
'empty'
"""

import copy
import functools
from collections.abc import Mapping
from typing import Any, TypeVar

from river import base

from edge_ht import models
from edge_ht.errors import InputError

Class = TypeVar("Class", bound=type[models.Model])

_ARGUMENTS = {"nominal_attributes": "nominal", "n_models": "n_trees", "lambda_value": "poisson"}
_LEAF_PREDICTIONS = {"nba": "adaptive", "mc": "majority"}


def _translated(given: dict[str, Any]) -> dict[str, Any]:
    """River's own spellings, so that swapping its tree for one of these changes only the name."""
    arguments = {_ARGUMENTS.get(name, name): value for name, value in given.items()}
    if len(arguments) < len(given):
        raise InputError("an argument is given twice, under River's name and under edge_ht's")
    if isinstance(rule := arguments.get("leaf_prediction"), str):
        arguments["leaf_prediction"] = _LEAF_PREDICTIONS.get(rule, rule)
    return arguments


def _with_river_arguments(model_class: Class) -> Class:
    start = model_class.__init__

    @functools.wraps(start)
    def __init__(self: models.Model, **given: Any) -> None:  # noqa: N807
        start(self, **model_class.known_arguments(_translated(given)))

    model_class.__init__ = __init__  # type: ignore[assignment]
    return model_class


class _Classifier(models.Model, base.Classifier):
    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _raw_memory_usage(self) -> int:
        return self.nbytes

    def debug_one(self, x: Mapping[Any, Any]) -> str:
        return str(self.explain_one(x))

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Any:
        if include_attributes and new_params:
            raise InputError("what a model has learned cannot be kept under other arguments")
        return copy.deepcopy(self) if include_attributes else super().clone(new_params)


@_with_river_arguments
class CompactGAHT(_Classifier, models.CompactGAHT):
    __doc__ = models.CompactGAHT.__doc__


@_with_river_arguments
class LMHT(_Classifier, models.LMHT):
    __doc__ = models.LMHT.__doc__


@_with_river_arguments
class GAHT(_Classifier, models.GAHT):
    __doc__ = models.GAHT.__doc__


@_with_river_arguments
class ARF(_Classifier, models.ARF):
    __doc__ = models.ARF.__doc__


@_with_river_arguments
class LMHTForest(_Classifier, models.LMHTForest):
    __doc__ = models.LMHTForest.__doc__
