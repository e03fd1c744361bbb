"""The models as River classifiers, for River's pipelines, ensembles and evaluation.

>>> from river import preprocessing
>>> model = preprocessing.StandardScaler() | LMHT()
>>> model.learn_one({"co2": 420}, "empty")
>>> model.predict_one({"co2": 450})
'empty'
"""

import copy
from collections.abc import Mapping
from typing import Any

from river import base

from edge_ht import models
from edge_ht.errors import InputError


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


class CompactGAHT(_Classifier, models.CompactGAHT):
    __doc__ = models.CompactGAHT.__doc__


class LMHT(_Classifier, models.LMHT):
    __doc__ = models.LMHT.__doc__


class GAHT(_Classifier, models.GAHT):
    __doc__ = models.GAHT.__doc__


class ARF(_Classifier, models.ARF):
    __doc__ = models.ARF.__doc__


class LMHTForest(_Classifier, models.LMHTForest):
    __doc__ = models.LMHTForest.__doc__
