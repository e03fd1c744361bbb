"""The default model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from edge_ht._core import lib
from edge_ht.models.names import Name
from edge_ht.models.trees import GAHT

if TYPE_CHECKING:
    from numpy.typing import NDArray


class CompactGAHT(GAHT):
    """One GAHT whose leaves blend eight cheap predictors, for a forest's accuracy in 1 MiB.

    It needs no tuning, and its probabilities are meant to be acted on. The arguments are those
    of LMHT.

    >>> model = CompactGAHT()
    >>> for step in range(200):
    ...     model.learn_one({"vibration": 1 + step % 10 / 50, "mode": "auto"}, "ok")
    >>> model.unfamiliar_one({"vibration": 1.1, "mode": "auto"}) < 0.1
    True
    >>> model.unfamiliar_one({"vibration": 3.0, "mode": "auto"}) > 0.9
    True
    """

    kind = "compact"
    leaf_prediction, deactivate_threshold, grow_fast_threshold = "adaptive", 0.01, 2.0
    predictors = (
        "leaf's linear model",
        "leaf's nearest rows",
        "stream's linear model",
        "stream's latest rows",
        "leaf's class counts",
        "stream's long-run linear model",
        "stream's naive Bayes",
        "stream's rare classes",
    )

    def __init__(
        self,
        *,
        max_bytes: int = 1 << 20,
        nominal: Iterable[Name] | None = None,
        grace_period: float = 80,
        delta: float = 0.05,
        tau: float = 0.18,
    ) -> None:
        self.max_bytes = max_bytes
        self.nominal = nominal
        self.grace_period = grace_period
        self.delta = delta
        self.tau = tau
        self._start()

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "kind": lib.EHT_COMPACT}

    def unfamiliar_one(self, x: Mapping[Any, Any]) -> float:
        """Say from 0 to 1 how unlike the learned rows this one is; over 0.5 is unusual."""
        return self.answer_one(x)[2] or 0.0

    def unfamiliar(self, X: Any) -> NDArray[Any]:
        """Return unfamiliar_one() for each row."""
        import numpy as np

        from edge_ht.models import arrays

        with self._exclusive() as engine:
            return np.array(arrays.answer(engine, X, unfamiliar=True).unfamiliar, np.float64)
