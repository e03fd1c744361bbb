"""Recent accuracy, beside what two rules without a model would have scored."""

from typing import Any

from msgspec import Struct, field

BLOCK = 500
"""Scores cover the last one to two blocks of labelled rows, which takes only a few counters."""


class Block(Struct, array_like=True):
    rows: int = 0
    majority_hits: int = 0
    repeat_hits: int = 0
    seen: dict[str, int] = {}
    hits: dict[str, int] = {}


class Score(Struct, array_like=True):
    newer: Block = field(default_factory=Block)
    older: Block = field(default_factory=Block)
    totals: dict[str, int] = {}
    majority: str | None = None
    last: str | None = None

    def add(self, label: str, answer: str | None) -> tuple[bool, bool]:
        """Score an answer. Returns whether the majority rule and the repeat rule were right."""
        majority_hit, repeat_hit = label == self.majority, label == self.last
        self.tally(label, answer, majority_hit, repeat_hit)
        count = self.totals[label] = self.totals.get(label, 0) + 1
        if self.majority is None or count > self.totals[self.majority]:
            self.majority = label
        self.last = label
        return majority_hit, repeat_hit

    def tally(self, label: str, answer: str | None, majority_hit: bool, repeat_hit: bool) -> None:
        block = self.newer
        if block.rows == BLOCK:
            self.older = block
            self.newer = block = Block()
        block.rows += 1
        block.majority_hits += majority_hit
        block.repeat_hits += repeat_hit
        block.seen[label] = block.seen.get(label, 0) + 1
        if answer == label:
            block.hits[label] = block.hits.get(label, 0) + 1

    @property
    def rows(self) -> int:
        return self.newer.rows + self.older.rows

    @property
    def accuracy(self) -> float | None:
        return self._share(sum(self.newer.hits.values()) + sum(self.older.hits.values()))

    def report(self) -> dict[str, Any]:
        newer, older = self.newer, self.older
        return {
            "rows_scored": self.rows,
            "accuracy": self.accuracy,
            "majority_accuracy": self._share(newer.majority_hits + older.majority_hits),
            "repeat_accuracy": self._share(newer.repeat_hits + older.repeat_hits),
            "recall": {
                label: (newer.hits.get(label, 0) + older.hits.get(label, 0))
                / (newer.seen.get(label, 0) + older.seen.get(label, 0))
                for label in sorted(newer.seen.keys() | older.seen.keys())
            },
        }

    def _share(self, hits: int) -> float | None:
        return hits / self.rows if self.rows else None
