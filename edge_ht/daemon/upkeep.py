"""Keeps the store within its bounds, and gives unclaimed history its default label."""

import contextlib
import math
import time

from edge_ht.daemon.engine import Engine
from edge_ht.daemon.intake import NO_KEY
from edge_ht.daemon.store import RECORD_OVERHEAD
from edge_ht.payloads import Rejected
from edge_ht.values import label_text

_PRUNED_SHARE = 0.9
_SWEEPS_PER_WAIT = 16


class Upkeep:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._config = config = engine.config
        self._store = engine.store
        self._default_label = label_text(config.history.default_label) if config.history else None
        self._swept_to = -math.inf

    @property
    def is_overfull(self) -> bool:
        ledger, history = self._store.ledger, self._config.history
        history_is_full = history is not None and ledger.history_bytes > history.max_bytes
        return history_is_full or ledger.lesson_bytes > self._config.state.max_row_bytes

    @property
    def is_behind(self) -> bool:
        """Whether the rows' own times have run ahead of `tend`, as they do in a replay."""
        history, settings = self._engine.history, self._config.history
        if not (self._default_label and history and settings and self._config.time_field):
            return False
        if self._swept_to == -math.inf:
            self._swept_to = history.newest
        return history.newest > self._swept_to + settings.default_after / _SWEEPS_PER_WAIT

    def tend(self) -> None:
        """Commit first. What need not be written at once waits for the next commit."""
        engine, config, was_overfull = self._engine, self._config, self.is_overfull
        now = engine.clock.now()
        if history := engine.history:
            self._swept_to = history.newest
            if self._default_label:
                own_times = bool(config.time_field)
                if ids := history.unclaimed(now, time.time(), own_times, config.model_per_key):
                    engine.teach_history(ids, self._default_label, "default")
                    engine.commit()
            history.trim(now)
        engine.fleet.forget_strangers()
        if self._store.ledger.lesson_bytes > config.state.max_row_bytes:
            self._prune_lessons()
        if was_overfull:
            engine.commit()

    def _prune_lessons(self) -> None:
        """Remove the oldest labelled rows, once every model has a checkpoint that holds them."""
        store, fleet = self._store, self._engine.fleet
        excess = store.ledger.lesson_bytes - _PRUNED_SHARE * self._config.state.max_row_bytes
        last_rows: dict[str, int] = {}
        freed = number = 0
        for number, key, size in store.query("SELECT id, key, length(data) FROM lessons"):
            last_rows[key if self._config.model_per_key else NO_KEY] = number
            freed += size + RECORD_OVERHEAD
            if freed >= excess:
                break
        for key, last_row in last_rows.items():
            checkpoints = store.checkpoints(key)
            if checkpoints and checkpoints[-1].last_row < last_row:
                with contextlib.suppress(Rejected):
                    member = fleet.member(key)
                    member.learner.checkpoint()
                    fleet.settle(member)
            self._engine.breathe()
        store.later("DELETE FROM lessons WHERE id <= ?", number)
        store.ledger.lesson_bytes -= freed
        store.ledger.pruned_to = number
