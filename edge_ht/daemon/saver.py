"""When to write: at once for a label that the broker waits on, and otherwise seldom."""

import logging
import math
from collections.abc import Callable

from edge_ht.daemon.config import DAY
from edge_ht.daemon.database import StoreError
from edge_ht.daemon.engine import BACKLOG_BYTES, Engine
from edge_ht.daemon.records import LastRun
from edge_ht.daemon.upkeep import Upkeep

logger = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
_TAUGHT_BACKLOG_BYTES = BACKLOG_BYTES // 4  # labels are written soon anyway, so hold fewer


class Saver:
    def __init__(self, engine: Engine, last_run: Callable[[], LastRun]) -> None:
        self._engine = engine
        self._store = engine.store
        self._last_run = last_run
        self._upkeep = Upkeep(engine)
        config = engine.config
        self._commit_every = config.state.commit_every
        self._save_every = config.state.save_every
        if config.history and config.history.default_label is not None:
            self._save_every = min(self._save_every, config.history.default_after / 4)
        self._next_commit = self._next_try = -math.inf
        self._next_save = engine.clock.now() + self._save_every
        self._saved_activity = self._activity()
        self.problem: str | None = None
        """Why the last commit failed."""

    @property
    def due(self) -> float:
        if self.problem:
            return self._next_try
        return min(self._next_save, self._next_commit if self._engine.has_taught else math.inf)

    @property
    def is_swamped(self) -> bool:
        """Whether input must wait, because the store takes nothing and memory has its bound."""
        return self.problem is not None and self._store.backlog > 2 * BACKLOG_BYTES

    def step(self, now: float, broker_waits: bool) -> None:
        engine = self._engine
        if now < self._next_try:
            return
        if now >= self._next_save:
            self.attempt(self._save_if_changed)
            self._next_save = now + self._save_every
        elif (
            (engine.has_taught and (broker_waits or now >= self._next_commit))
            or self.problem
            or self._store.backlog > (_TAUGHT_BACKLOG_BYTES if engine.has_taught else BACKLOG_BYTES)
            or engine.deliveries.is_overdue
            or self._upkeep.is_behind
        ):
            self.attempt(self._commit)

    def attempt(self, write: Callable[[], None]) -> None:
        try:
            write()
        except StoreError as error:
            if not self.problem:
                logger.error("%s; labels stay unacknowledged until a write succeeds", error)
            self.problem = str(error)
            self._next_try = self._engine.clock.now() + RETRY_SECONDS
        else:
            if self.problem and not self._store.backlog:
                logger.info("the store takes writes again")
                self.problem = None

    def _commit(self) -> None:
        engine = self._engine
        engine.commit()
        self._next_commit = self._store.ledger.now + self._commit_every
        if self._upkeep.is_overfull or self._upkeep.is_behind:
            self._upkeep.tend()

    def _activity(self) -> tuple[int, ...]:
        counters = self._engine.counters
        return counters.processed, counters.rows, counters.dropped, sum(counters.rejected.values())

    def _save_if_changed(self) -> None:
        ledger = self._store.ledger
        changed = self._engine.fleet.has_changed or self._store.backlog
        if changed or self.problem or self._activity() != self._saved_activity:
            self.save()
        self._upkeep.tend()
        if ledger.spare_written is None or ledger.now > ledger.spare_written + DAY:
            self._renew_spare()

    def save(self) -> None:
        """Commit everything, merged values and rolling windows included."""
        self._engine.gather_counts()
        self._engine.fleet.save_keys()
        if last_run := self._last_run():
            self._store.put_meta("last run", last_run)
        self._engine.commit()
        self._saved_activity = self._activity()

    def close(self) -> None:
        self.save()  # the lessons first: the rest only spares work, and may be cut short
        for learner in list(self._engine.fleet.learners()):
            if learner.rows_behind:
                learner.checkpoint()
                self._engine.breathe()
        if self._store.backlog:
            self._engine.commit()
        self._renew_spare()

    def _renew_spare(self) -> None:
        if self._store.ledger.spare_changes:
            try:
                self._store.write_spare()
            except StoreError as error:
                logger.warning("%s", error)
            else:
                self._engine.commit()
