"""One model's pass over a stream, block by block."""

import time
from array import array
from typing import Any

from edge_ht.evaluation.scorer import Scorer
from edge_ht.files import Block
from edge_ht.models import Labels, Model, Table

# Rows that wait for their labels are copied for each call, so calls are kept this large.
_LEAST_SHARE_OF_DELAY = 1 / 16


class Trial:
    """Tests on every row. Of `folds` trials, number `fold` does not learn each folds-th row."""

    def __init__(self, model: Model, delay: int, window: int, fold: int = 0, folds: int = 1):
        self.model = model
        self.scorer = Scorer(delay, window)
        self.rows = 0
        self.seconds = 0.0
        self.byte_seconds = 0.0
        self._delay = delay
        self._fold, self._folds = fold, folds
        self._held: list[Block] = []
        self._answered = 0  # leading rows of `_held` that are scored, but not yet learned

    def feed(self, block: Block) -> None:
        if not self._delay:
            self._run(block, flush=True)
            return
        self._held.append(_copied(block))
        unanswered = sum(len(held.codes) for held in self._held) - self._answered
        if unanswered >= self._delay * _LEAST_SHARE_OF_DELAY:
            block = _joined(self._held)
            self._run(block, flush=False)
            self._answered = min(self._delay, len(block.codes))
            self._held = [block.rows(len(block.codes) - self._answered, len(block.codes))]

    def finish(self) -> None:
        if self._held:
            self._run(_joined(self._held), flush=True)
            self._held = []

    def _run(self, block: Block, flush: bool) -> None:
        model, answered = self.model, self._answered
        weights = self._weights(self.rows - answered, len(block.codes))
        started = time.perf_counter()
        outcome = model.run(
            Table(block.values, block.names, block.words, block.coded),
            Labels(block.codes, block.classes),
            weights,
            proba=True,
            delay=self._delay,
            answered=answered,
            flush=flush,
        )
        seconds = time.perf_counter() - started
        self.seconds += seconds
        self.byte_seconds += seconds * model.nbytes
        self.rows += len(block.codes) - answered
        self.scorer.add(Labels(block.codes[answered:], block.classes), outcome, model.labels)

    def _weights(self, first_row: int, rows: int) -> Any:
        if self._folds == 1:
            return None
        cycle = array(
            "d", [(first_row + i) % self._folds != self._fold for i in range(self._folds)]
        )
        return (cycle * (rows // self._folds + 1))[:rows]


def _copied(block: Block) -> Block:
    import numpy as np

    return block._replace(values=np.array(block.values), codes=np.array(block.codes))


def _joined(blocks: list[Block]) -> Block:
    """One block of all their rows. A later block has an earlier one's columns and classes."""
    import numpy as np

    last = blocks[-1]
    codes = np.concatenate([block.codes for block in blocks])
    values = np.full((len(codes), len(last.names)), np.nan)
    words = dict(last.words)
    start = 0
    for block in blocks:
        rows = values[start : start + len(block.codes)]
        rows[:, : len(block.names)] = block.values
        start += len(rows)
        for slot, own in block.words.items():
            if own is not words[slot] and own != words[slot][: len(own)]:  # numbered afresh
                present = ~np.isnan(rows[:, slot])
                used, indexes = np.unique(rows[present, slot].astype(int), return_inverse=True)
                rows[present, slot] = len(words[slot]) + indexes
                words[slot] = [*words[slot], *(own[index] for index in used)]
    return last._replace(values=values, codes=codes, words=words)
