"""The pipelines of all keys: the busy in memory, under one budget, and the rest in the store."""

import heapq
import logging
import math
from collections import OrderedDict
from collections.abc import Iterator

from msgspec import Struct

from edge_ht.daemon.clock import Clock
from edge_ht.daemon.config import DAY
from edge_ht.daemon.context import Context
from edge_ht.daemon.intake import NO_KEY
from edge_ht.daemon.learner import DamagedModelError, Learner, starting_model, version_of
from edge_ht.daemon.pipeline import Pipeline
from edge_ht.daemon.records import KeyState
from edge_ht.daemon.rolling import SLICES
from edge_ht.daemon.store import Store
from edge_ht.payloads import Rejected

logger = logging.getLogger(__name__)

# Estimates of what a key holds besides its model: Python's objects and a drift detector.
_KEY_BYTES = 7168
_FIELD_BYTES = 250
_SLICE_BYTES = 250

_REPLAYED_ROWS = 32
"""A model that leaves memory is written only if replaying its journal would cost more."""
_LEAST_JOURNAL_BYTES = 1 << 19


class Member(Struct):
    pipeline: Pipeline
    learner: Learner
    weight: int = 0


class Fleet:
    def __init__(self, context: Context, store: Store, clock: Clock) -> None:
        config = context.config
        self._context = context
        self._store = store
        self._clock = clock
        self._per_key = config.model_per_key
        self._budget = config.fleet.max_bytes
        self._window_bytes = sum(
            _SLICE_BYTES * len(window.fields) * min(window.rows or SLICES, SLICES)
            for window in config.rolling
        )
        stored = store.newest_checkpoints(store.ledger.model_per_key)
        self.origin = starting_model(config, stored[-1].kind if stored else None)
        self.members: OrderedDict[str, Member] = OrderedDict()
        """Those in memory, the longest idle first."""
        self._weight = 0
        self._shared: Learner | None = None
        self._damaged: set[str] = set()
        self._touched: set[str] = set()
        self.taught: dict[str, Learner] = {}
        """The models in memory that have learned since the last commit."""
        self.keys = {checkpoint.key for checkpoint in stored if self._per_key}
        self._alarms: dict[str, float] = {}
        for key, due, _, _ in store.key_rows():
            if bool(key) == config.keyed:
                self.keys.add(key)
            if due is not None and (config.keyed or not key):
                self._alarms[key] = -math.inf if config.rows.every else due
        self.keys.discard(NO_KEY)
        self._alarm_queue = sorted((due, key) for key, due in self._alarms.items())

    def admit(self, keys: set[str]) -> None:
        """Refuse a message whose new keys would pass the limit."""
        new = keys - self.keys - {NO_KEY}
        if new and len(self.keys) + len(new) > self._context.config.limits.max_keys:
            raise Rejected("too many keys")

    def member(self, key: str) -> Member:
        """Call `settle` when done with it."""
        member = self.members.get(key)
        if member:
            self.members.move_to_end(key)
            return member
        if key in self._damaged:
            raise Rejected("model is damaged")
        try:
            learner = self.learner(key)
        except DamagedModelError as error:
            if not self._per_key:
                raise
            logger.error("%s", error)
            self._store.ledger.notice = str(error)
            self._damaged.add(key)
            raise Rejected("model is damaged") from None
        if key:
            self.admit({key})
            self.keys.add(key)
        pipeline = Pipeline(self._context, key, learner, self._store.key_state(key, KeyState))
        self.members[key] = member = Member(pipeline, learner)
        return member

    def learner(self, key: str, restore: bool = True) -> Learner:
        """The model that answers for a key, from memory or from the store."""
        if not self._per_key and self._shared:
            return self._shared
        if self._per_key and key in self.members:
            return self.members[key].learner
        name = key if self._per_key else NO_KEY
        learner = Learner(self._store, name, self.origin, self._context.config.limits)
        if restore and (not self._per_key or key in self.keys):
            if damaged := learner.restore():
                learner.recover(damaged)
            if learner.head and not self._context.learns:
                learner.version = version_of(learner.head.digest, learner.head.rows_learned)
        if not self._per_key:
            self._shared = learner
        return learner

    def mended(self, key: str) -> None:
        """A command stored a model for this key."""
        self._damaged.discard(key)
        if key:
            self.keys.add(key)

    def settle(self, member: Member) -> None:
        """Note what a message changed, and make room if it grew."""
        pipeline = member.pipeline
        key = pipeline.key
        self._touched.add(key)
        if pipeline.due < self._alarms.get(key, math.inf):
            self._alarms[key] = pipeline.due
            heapq.heappush(self._alarm_queue, (pipeline.due, key))
        if member.learner.rows_behind:
            self.taught[member.learner.key] = member.learner
        if key:
            fields = len(pipeline.latest) + len(member.learner.fields) * self._per_key
            weight = _KEY_BYTES + self._window_bytes + _FIELD_BYTES * fields
            weight += member.learner.nbytes if self._per_key else 0
            self._weight += weight - member.weight
            member.weight = weight
            while self._weight > self._budget:
                idle = next((name for name in self.members if name not in (key, NO_KEY)), None)
                if idle is None:
                    break
                self._evict(idle)

    def _evict(self, key: str) -> None:
        self.save_key(key)
        member = self.members.pop(key)
        self._weight -= member.weight
        if self._per_key:
            self.taught.pop(key, None)
            if member.learner.rows_behind > _REPLAYED_ROWS:
                member.learner.checkpoint()

    @property
    def next_alarm(self) -> float:
        return self._alarm_queue[0][0] if self._alarm_queue else math.inf

    def due_keys(self, now: float, most: int) -> list[str]:
        keys: list[str] = []
        while self.next_alarm <= now and len(keys) < most:
            due, key = heapq.heappop(self._alarm_queue)
            if self._alarms.get(key) == due:
                del self._alarms[key]
                keys.append(key)
        return keys

    @property
    def model_bytes(self) -> int:
        return sum(learner.nbytes for learner in self.learners())

    def learners(self) -> Iterator[Learner]:
        """Those in memory."""
        if self._per_key:
            yield from (member.learner for member in self.members.values())
        elif self._shared:
            yield self._shared

    def save_key(self, key: str) -> None:
        if key in self._touched:
            self._touched.remove(key)
            pipeline = self.members[key].pipeline
            score = pipeline.state.score
            due = pipeline.due if math.isfinite(pipeline.due) else None
            self._store.put_key(key, due, score.accuracy, score.rows, pipeline.saved())

    @property
    def has_changed(self) -> bool:
        return bool(self._touched)

    def save_keys(self) -> None:
        for key in list(self._touched):
            self.save_key(key)

    def checkpoint_long_journals(self) -> None:
        """One for each four models' worth of lessons adds at most a quarter to the writes."""
        for learner in self.taught.values():
            behind = learner.bytes_behind
            if behind > _LEAST_JOURNAL_BYTES and behind > 4 * learner.nbytes:
                learner.checkpoint()
        self.taught.clear()

    def forget_strangers(self) -> None:
        """At the limit, free the keys that were never taught and have been silent for a day."""
        if len(self.keys) < self._context.config.limits.max_keys:
            return
        strangers = self._store.query(
            "SELECT key FROM keys WHERE key != '' AND due IS NULL AND rows_scored = 0 "
            "AND saved < ? "
            "AND key NOT IN (SELECT key FROM checkpoints UNION SELECT key FROM history)",
            self._clock.now() - DAY,
        )
        for (key,) in strangers.fetchall():
            if key not in self._touched and key not in self._alarms:
                if key in self.members:
                    self._evict(key)
                self.keys.discard(key)
                self._store.later("DELETE FROM keys WHERE key = ?", key)
