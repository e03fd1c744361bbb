"""The random forests."""

import numbers
import os
from collections.abc import Iterable
from typing import Any

from edge_ht._core import check, lib
from edge_ht.errors import InputError, InputTypeError
from edge_ht.models import arguments
from edge_ht.models.base import Model
from edge_ht.models.engine import Engine
from edge_ht.models.names import Name
from edge_ht.models.trees import LEAF_PREDICTIONS, growth_settings

_ADWIN = {"kind": lib.EHT_ADWIN, "rises": True}
_PAGE_HINKLEY = {
    "kind": lib.EHT_PAGE_HINKLEY,
    "rises": True,
    "period": 30,
    "threshold": 50,
    "alpha": 0.9999,
}
# Each kind of detector, with its deltas for a warning and for a drift.
_DETECTORS: dict[str, tuple[dict[str, Any], float, float]] = {
    "fast": (_ADWIN, 1e-2, 1e-3),
    "moderate": (_ADWIN, 1e-4, 1e-5),
    "page-hinkley": (_PAGE_HINKLEY, 0.005, 0.01),
    "none": ({}, 1, 1),
}
_ROOTS = {"sqrt": lib.EHT_SUBSET_ROOT, "floor-sqrt": lib.EHT_SUBSET_FLOOR_ROOT}


def _subset(max_features: Any) -> dict[str, Any]:
    if isinstance(max_features, str):
        arguments.choice("max_features, if no share or count,", max_features, list(_ROOTS))
        return {"subset_rule": _ROOTS[max_features]}
    if isinstance(max_features, numbers.Integral):
        count = arguments.whole("max_features", max_features, 1, 0xFFFF)
        return {"subset_rule": lib.EHT_SUBSET_COUNT, "subset": count}
    share = arguments.number("max_features, as a share,", max_features, 1e-9, 1)
    return {"subset_rule": lib.EHT_SUBSET_SHARE, "subset": share}


def _flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputTypeError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def _detector(kind: dict[str, Any], name: str, delta: Any) -> dict[str, Any]:
    return {**kind, "delta": arguments.number(name, delta, 1e-30, 1)}


class Forest(Model):
    """Hoeffding trees that each count a row a random number of times, and vote."""

    machine_arguments = ("n_threads", "cores")
    n_trees: int
    max_features: float | str
    n_threads: int
    cores: Iterable[int] | None
    seed: int
    poisson: float
    grace_period: float
    delta: float
    tau: float
    leaf_prediction: str

    def _start_with(self, given: dict[str, Any]) -> None:
        vars(self).update(item for item in given.items() if item[1] is not self)
        self._start()

    def _adaptation(self) -> dict[str, Any]:
        """Return the settings in which one kind of forest differs from another."""
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        self._threads()
        return {
            **super()._settings(),
            **growth_settings(self.grace_period, self.delta, self.tau),
            "kind": lib.EHT_FOREST,
            "majority_leaves": arguments.choice(
                "leaf_prediction", self.leaf_prediction, LEAF_PREDICTIONS
            ),
            "forest": {
                "n_trees": arguments.whole("n_trees", self.n_trees, 1, lib.EHT_MAX_TREES),
                "poisson": arguments.number("poisson", self.poisson, 0.01, 100),
                "seed": arguments.whole("seed", self.seed, 0, (1 << 64) - 1),
                **_subset(self.max_features),
                **self._adaptation(),
            },
        }

    def _threads(self) -> tuple[int, list[int], int]:
        count = arguments.whole("n_threads", self.n_threads, 1, lib.EHT_MAX_THREADS)
        if self.cores is None:
            return count, [], 0
        if isinstance(self.cores, str) or not isinstance(self.cores, Iterable):
            raise InputTypeError(f"cores must be a list of core numbers, not {self.cores!r}")
        last = (os.cpu_count() or 1) - 1
        cores = [arguments.whole("each of cores", core, 0, last) for core in self.cores][:count]
        if cores and count == 1:
            raise InputError("cores pins worker threads, so it needs n_threads of 2 or more")
        return count, cores, len(cores)

    def _for_bulk(self, engine: Engine) -> Engine:
        check(lib.eht_use_threads(engine.core, *self._threads()))
        return engine

    @property
    def drifts(self) -> int:
        """How many times a tree has been replaced because its error rose."""
        with self._exclusive() as engine:
            return int(lib.eht_count_drifts(engine.core))


class ARF(Forest):
    """The Adaptive Random Forest of Gomes et al. (2017), with the defaults of today's MOA.

    Two detectors watch each tree's error. A warning starts a tree in the background, and a drift
    puts it in the place of the old one.

    Args:
        n_trees: The number of trees that vote.
        max_features: How many of the M features each leaf observes: a share, a count, "sqrt"
            for round(sqrt(M)) + 1 as in the paper, or "floor-sqrt".
        n_threads: Threads that share the trees in calls with many rows. No result depends on it.
        cores: The cores to pin those threads to, in turn.
        seed: Fixes every random draw.
        max_bytes: The most memory that the forest holds. Each tree gets an equal share.
        poisson: The mean number of times that a tree counts a row.
        detector: "fast" or "moderate" ADWIN, "page-hinkley", or "none".
        warning_delta: Replaces the detector's own delta for warnings.
        drift_delta: Replaces its delta for drifts.
        background_trees: If false, a drift replaces a tree with an empty one.
        weighted_vote: If false, trees count equally instead of by their accuracy.

    The other arguments are those of LMHT.

    >>> model = ARF(n_trees=10)
    >>> for co2, label in [(420, "empty"), (910, "occupied"), (450, "empty"), (860, "occupied")]:
    ...     model.learn_one({"co2": co2}, label)
    >>> model.predict_one({"co2": 880})
    'occupied'
    """

    kind = "arf"
    detector: str
    warning_delta: float | None
    drift_delta: float | None
    background_trees: bool
    weighted_vote: bool

    def __init__(
        self,
        *,
        n_trees: int = 100,
        max_features: float | str = 0.6,
        n_threads: int = 1,
        cores: Iterable[int] | None = None,
        seed: int = 1,
        max_bytes: int = 128 << 20,
        nominal: Iterable[Name] | None = None,
        poisson: float = 6,
        detector: str = "fast",
        warning_delta: float | None = None,
        drift_delta: float | None = None,
        background_trees: bool = True,
        weighted_vote: bool = True,
        grace_period: float = 50,
        delta: float = 0.01,
        tau: float = 0.05,
        leaf_prediction: str = "adaptive",
    ) -> None:
        self._start_with(locals())

    def _adaptation(self) -> dict[str, Any]:
        arguments.choice("detector", self.detector, list(_DETECTORS))
        kind, warning, drift = _DETECTORS[self.detector]
        warning = warning if self.warning_delta is None else self.warning_delta
        drift = drift if self.drift_delta is None else self.drift_delta
        warns = _flag("background_trees", self.background_trees)
        return {
            "warning": _detector(kind if warns else {}, "warning_delta", warning),
            "drift": _detector(kind, "drift_delta", drift),
            "weighted_votes": _flag("weighted_vote", self.weighted_vote),
        }


class LMHTForest(Forest):
    """The random forest of Marron et al. (2017): lighter than ARF, and less accurate.

    A tree starts again from nothing when ADWIN, with `drift_delta`, finds that its error has risen.
    Votes count equally, and a leaf picks no binary feature that a node above it has tested. The
    other arguments are those of ARF.
    """

    kind = "lmht-forest"
    drift_delta: float

    def __init__(
        self,
        *,
        n_trees: int = 100,
        max_features: float | str = "floor-sqrt",
        n_threads: int = 1,
        cores: Iterable[int] | None = None,
        seed: int = 1,
        max_bytes: int = 64 << 20,
        nominal: Iterable[Name] | None = None,
        poisson: float = 6,
        drift_delta: float = 0.002,
        grace_period: float = 200,
        delta: float = 1e-7,
        tau: float = 0.05,
        leaf_prediction: str = "adaptive",
    ) -> None:
        self._start_with(locals())

    def _adaptation(self) -> dict[str, Any]:
        return {"drift": _detector(_ADWIN, "drift_delta", self.drift_delta), "avoid_path": True}
