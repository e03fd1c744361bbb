"""Accuracy, memory and drift along a stream of unknown length, in a bounded number of points."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from edge_ht._core import lib
from edge_ht.evaluation.scorer import Counts
from edge_ht.evaluation.trial import Trial
from edge_ht.files import Block

_MOST_POINTS = 400
_FIRST_STEP = 4


class Point(NamedTuple):
    """Totals up to a row, over all trials."""

    row: int
    scored: int = 0
    right: int = 0
    majority_right: int = 0
    repeat_right: int = 0
    model_bytes: int = 0
    drifts: int = 0


class Curve:
    def __init__(self) -> None:
        self.points = [Point(0)]
        self._step = _FIRST_STEP

    def cut(self, block: Block, row: int) -> Iterator[Block]:
        """The block, which starts at `row`, in pieces that end where a point is due."""
        start = 0
        while start < len(block.codes):
            due = max(self.points[-1].row + self._step - row - start, 1)
            yield block.rows(start, start + due)
            start += due

    def is_due(self, row: int) -> bool:
        return row >= self.points[-1].row + self._step

    def mark(self, row: int, trials: Sequence[Trial], folds: int) -> None:
        counts = Counts(trial.scorer.overall() for trial in trials)
        point = Point(
            row,
            counts.rows,
            counts.right,
            counts.rules_right[lib.EHT_MAJORITY],
            counts.rules_right[lib.EHT_REPEAT],
            sum(trial.model.nbytes for trial in trials) // folds,
            sum(getattr(trial.model, "drifts", 0) for trial in trials),
        )
        if len(self.points) > 1 and row == self.points[-1].row:
            self.points.pop()
        if len(self.points) > _MOST_POINTS:
            self.points = self.points[::2]
            self._step *= 2
        self.points.append(point)

    def drifts(self) -> list[tuple[int, int]]:
        """Each row by which some drifts had been newly detected, with their number."""
        steps = pairwise(self.points)
        return [(b.row, b.drifts - a.drifts) for a, b in steps if b.drifts > a.drifts]
