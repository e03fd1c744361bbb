"""The single trees."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from edge_ht._core import lib
from edge_ht.models import arguments
from edge_ht.models.base import Model
from edge_ht.models.names import Name

LEAF_PREDICTIONS = ("adaptive", "majority")
LEAF_STATES = ("deactivated", "hoeffding", "fast")


def growth_settings(grace_period: float, delta: float, tau: float) -> dict[str, Any]:
    return {
        "grace_period": arguments.number("grace_period", grace_period, 1e-6, 1e18),
        "delta": arguments.number("delta", delta, 1e-30, 0.999),
        "tau": arguments.number("tau", tau, 0, 1e6),
    }


class LMHT(Model):
    """A Hoeffding tree in the cache-line layout of Marron et al. (2017).

    Args:
        max_bytes: The most memory that the model holds.
        nominal: Features whose numbers are codes for categories. Text always is a category.
        grace_period: The weight that a leaf learns between attempts to split.
        delta: The accepted chance of splitting on the wrong feature.
        tau: A tie between features is broken once the Hoeffding bound is under this.
        leaf_prediction: "adaptive" (naive Bayes where it does better) or "majority".

    >>> model = LMHT()
    >>> for co2, label in [(420, "empty"), (910, "occupied"), (450, "empty"), (860, "occupied")]:
    ...     model.learn_one({"co2": co2}, label)
    >>> model.predict_one({"co2": 880})
    'occupied'
    """

    kind = "lmht"

    def __init__(
        self,
        *,
        max_bytes: int = 32 << 20,
        nominal: Iterable[Name] | None = None,
        grace_period: float = 200,
        delta: float = 1e-7,
        tau: float = 0.05,
        leaf_prediction: str = "adaptive",
    ) -> None:
        self.max_bytes = max_bytes
        self.nominal = nominal
        self.grace_period = grace_period
        self.delta = delta
        self.tau = tau
        self.leaf_prediction = leaf_prediction
        self._start()

    def _settings(self) -> dict[str, Any]:
        return {
            **super()._settings(),
            **growth_settings(self.grace_period, self.delta, self.tau),
            "kind": lib.EHT_LMHT,
            "majority_leaves": arguments.choice(
                "leaf_prediction", self.leaf_prediction, LEAF_PREDICTIONS
            ),
        }


class GAHT(LMHT):
    """The Green Accelerated Hoeffding Tree of Garcia-Martin et al. (2021).

    A leaf's fraction is its share of the rows since it was made, 1 being an even share. Quiet
    leaves stop trying to split, and busy ones split as soon as that beats not splitting.

    Args:
        deactivate_threshold: A leaf whose fraction is under this does not try to split.
        grow_fast_threshold: A leaf whose fraction is over this gets the fast test.

    The other arguments are those of LMHT.
    """

    kind = "gaht"

    def __init__(
        self,
        *,
        max_bytes: int = 32 << 20,
        nominal: Iterable[Name] | None = None,
        grace_period: float = 200,
        delta: float = 1e-7,
        tau: float = 0.05,
        leaf_prediction: str = "adaptive",
        deactivate_threshold: float = 0.01,
        grow_fast_threshold: float = 2.0,
    ) -> None:
        self.deactivate_threshold = deactivate_threshold
        self.grow_fast_threshold = grow_fast_threshold
        super().__init__(
            max_bytes=max_bytes,
            nominal=nominal,
            grace_period=grace_period,
            delta=delta,
            tau=tau,
            leaf_prediction=leaf_prediction,
        )

    def _settings(self) -> dict[str, Any]:
        quiet = arguments.number("deactivate_threshold", self.deactivate_threshold, 0, 1e9)
        busy = arguments.number("grow_fast_threshold", self.grow_fast_threshold, 0, float("inf"))
        return {
            **super()._settings(),
            "kind": lib.EHT_GAHT,
            "deactivate_below": quiet,
            "grow_fast_above": busy,
        }

    @property
    def leaf_states(self) -> dict[str, int]:
        """How many leaves are deactivated, under the Hoeffding test, and under the fast test."""
        counts = Counter(node.get("state") for node in self.nodes())
        return {state: counts[state] for state in LEAF_STATES}
