"""Takes decoded messages to their keys' pipelines, and the pipelines' outputs to where they go."""

import math
import time
from array import array
from collections import Counter
from collections.abc import Callable

from edge_ht import models
from edge_ht.daemon.clock import Clock
from edge_ht.daemon.config import Config
from edge_ht.daemon.context import Context
from edge_ht.daemon.deliveries import Deliveries
from edge_ht.daemon.fleet import Fleet, Member
from edge_ht.daemon.history import History
from edge_ht.daemon.intake import NO_KEY, Intake, LabelMessage, Route
from edge_ht.daemon.learner import version_of
from edge_ht.daemon.outlet import Outlet
from edge_ht.daemon.pipeline import Prediction
from edge_ht.daemon.score import Score
from edge_ht.daemon.store import Store, digest_of
from edge_ht.daemon.waiting import Waiting
from edge_ht.errors import ModelFileError
from edge_ht.payloads import Rejected, Row
from edge_ht.times import parse_span_end, parse_time

BACKLOG_BYTES = 2 << 20
"""A commit is due once this much waits for one."""
_ALARMS_PER_TURN = 256


class Engine:
    def __init__(
        self,
        config: Config,
        store: Store,
        outlet: Outlet,
        keep_alive: Callable[[], None] = lambda: None,
    ) -> None:
        """`keep_alive` is called now and then during long work."""
        self.config = config
        self.store = store
        self.outlet = outlet
        self.keep_alive = keep_alive
        self.intake = Intake(config)
        self.deliveries = Deliveries(store)
        ledger = store.ledger
        self.clock = Clock(ledger)
        self.counters = ledger.counters
        outcomes = Counter(self.counters.labels)
        saved = store.query("SELECT * FROM waiting ORDER BY since")
        self._waiting = Waiting(
            config.label.wait,
            config.limits.max_waiting_bytes,
            outcomes,
            (((key, name), (since, data)) for key, name, since, data in saved),
        )
        self.context = context = Context(config, self._waiting)
        context.labels = outcomes
        context.score = ledger.score
        context.started = self.clock.now()
        context.stopped = ledger.now if ledger.stopped_cleanly else None
        self.fleet = Fleet(context, store, self.clock)
        self.history = History(config.history, store) if config.history else None
        self._publishes = config.fleet.publish_model
        self.unpublished: set[str] = set()
        """The models that have changed since they were last published."""
        self._sample: tuple[Member, Row] | None = None
        self._round: list[str] = []
        self._committed_row = store.last_row
        self._owes_commit = False
        self._rows_learned = store.rows_learned() - store.last_row

    def load(self) -> None:
        """Bring in what must be in memory before the first message."""
        common = self.fleet.member(NO_KEY)
        if self.config.keyed:
            self.context.common = common.pipeline

    @property
    def rows_learned(self) -> int:
        return self._rows_learned + self.store.last_row

    def recount(self) -> None:
        """Call after the commit that replaced a model."""
        self._rows_learned = self.store.rows_learned() - self.store.last_row

    @property
    def has_taught(self) -> bool:
        """Whether a label or a model would be lost if the process died now."""
        return self._owes_commit or self.store.last_row != self._committed_row

    def hear(
        self, route: Route, rows: list[Row], was_array: bool, now: float, retained: bool = False
    ) -> None:
        """Raises Rejected if the message, or any row of it, was refused."""
        context = self.context
        if retained and not route.merges:
            raise Rejected("retained")
        if not context.keyed:
            self._answer(NO_KEY, self._hear_run(NO_KEY, route, rows, now, retained), was_array)
        else:
            runs = context.split_by_key(route, rows)
            if len(runs) > 1:
                self.fleet.admit({key for key, _ in runs})
            answers: dict[str, list[Prediction]] = {}
            try:
                for key, run in runs:
                    predictions = self._hear_run(key, route, run, now, retained)
                    answers.setdefault(key, []).extend(predictions)
            finally:
                for key, predictions in answers.items():
                    self._answer(key, predictions, was_array)
        if reason := context.refused:
            context.refused = None
            raise Rejected(reason)

    def _hear_run(
        self, key: str, route: Route, rows: list[Row], now: float, retained: bool
    ) -> list[Prediction]:
        member = self.fleet.member(key)
        pipeline = member.pipeline
        if route.makes_rows and not route.merges:
            self._sample = member, rows[-1]
        try:
            if retained:
                pipeline.seed(route, rows, now)
                return []
            return pipeline.hear(route, rows, now, time.time())
        finally:
            self._settle(member, now)

    def _answer(self, key: str, predictions: list[Prediction], as_array: bool) -> None:
        if predictions:
            self.counters.rows += len(predictions)
            self.outlet.answer(key, predictions, as_array)

    def hear_label(self, route: Route, payload: bytes, now: float, retained: bool) -> None:
        """Raises Rejected if any label was refused, once the others have been taken."""
        refused = None
        for message in self.intake.label_messages(route, payload):
            try:
                if message.span or message.row_id:
                    self._label_earlier_rows(message, now, retained)
                else:
                    self._hold_label(message, now, retained)
            except Rejected as refusal:
                refused = refusal.reason
        if refused:
            raise Rejected(refused)

    def _hold_label(self, message: LabelMessage, now: float, retained: bool) -> None:
        member = self.fleet.member(message.key or NO_KEY)
        member.pipeline.hold(message.label, now, retained)
        self._settle(member, now)

    def _label_earlier_rows(self, message: LabelMessage, now: float, retained: bool) -> None:
        if retained:
            raise Rejected("retained")
        if message.label is None:
            raise Rejected("no label")
        if self.config.keyed and not message.key:
            raise Rejected("no key")
        key = message.key or NO_KEY
        if message.span:
            start = parse_time(message.span[0])
            end = math.inf if message.span[1] is None else parse_span_end(message.span[1])
            if start is None or end is None or end < start:
                raise Rejected("bad span")
            if not self.teach_span(key, start, end, message.label):
                self.context.labels["unknown"] += 1
        elif key and key not in self.fleet.keys:
            self.context.labels["unknown"] += 1
        elif message.row_id:
            member = self.fleet.member(key)
            taught = member.pipeline.label_late(message.row_id, message.label, now, time.time())
            if taught and self.history:
                self.history.discard(key, *taught)
            self._settle(member, now)

    def hear_model(self, route: Route, payload: bytes) -> None:
        if len(payload) > self.config.fleet.max_bytes:
            raise Rejected("model too large")
        try:
            model = models.from_bytes(payload)
        except ModelFileError:
            raise Rejected("model is damaged") from None
        if model.nbytes > self.config.fleet.max_bytes:
            raise Rejected("model too large")
        member = self.fleet.member(route.key or NO_KEY)
        learner, version = member.learner, version_of(digest_of(payload), model.rows_learned)
        if learner.version != version:
            self._rows_learned += model.rows_learned
            self._rows_learned -= learner.model.rows_learned if learner.head else 0
            self.clock.stamp(self.store.ledger)
            learner.follow(model)
            learner.version = version
            self._owes_commit = True  # rows that the broker keeps come before its retained model
        self.fleet.settle(member)

    def tick(self, now: float) -> None:
        for key in self.fleet.due_keys(now, _ALARMS_PER_TURN):
            try:
                member = self.fleet.member(key)
            except Rejected:
                continue
            predictions = member.pipeline.tick(now, time.time())
            self._settle(member, now, is_expiry=True)
            for prediction in predictions:
                self.counters.rows += bool(prediction.probabilities or not prediction.stale)
                self.outlet.answer(key, [prediction], False)
        if self.context.refused:
            self.context.refused = None
            self.context.labels["refused"] += 1

    def _settle(self, member: Member, now: float, is_expiry: bool = False) -> None:
        """Carry off what a pipeline has left in the context."""
        context, pipeline, learner = self.context, member.pipeline, member.learner
        self.fleet.settle(member)
        if pipeline.label_changed:
            pipeline.label_changed = False
            self.fleet.save_key(pipeline.key)
            self._owes_commit |= not is_expiry
            self.outlet.teaching(pipeline.key, pipeline.held_label(now))
        if self._publishes and learner.version is None and learner.head:
            self.unpublished.add(learner.key)
        if context.unlabelled and self.history:
            wall = time.time()
            for key, row, moment in context.unlabelled:
                self.history.add(key, row, moment, now, wall)
            context.unlabelled.clear()
        while context.drifted:
            self.counters.drifts += 1
            self.outlet.drift(context.drifted.pop(), pipeline.state.score.accuracy)

    def start_over(self, key: str) -> None:
        """A command replaced this model, which every key uses if `key` is empty."""
        self.fleet.mended(key)
        if not key:
            self.context.score = self.store.ledger.score = Score()
        for name in [key] if key else [NO_KEY, *self.fleet.keys]:
            member = self.fleet.member(name)
            member.pipeline.start_over()
            self._settle(member, self.clock.now())
            self.fleet.save_key(name)
            self.keep_alive()

    def republish_models(self) -> None:
        """A broker that restarts may have lost its retained messages."""
        if self._publishes:
            stored = self.store.newest_checkpoints(self.config.model_per_key)
            self.unpublished.update(checkpoint.key for checkpoint in stored)

    def publish_models(self, most: int) -> bool:
        """Returns whether this round has more. Models that change meanwhile wait for the next."""
        self._round = self._round or list(self.unpublished)
        for _ in range(min(most, len(self._round))):
            key = self._round.pop()
            self.unpublished.discard(key)
            try:
                member = self.fleet.member(key)
            except Rejected:
                continue
            data = member.learner.model.to_bytes()
            member.learner.version = version_of(digest_of(data), member.learner.model.rows_learned)
            self.outlet.model(key, data)
            self.fleet.settle(member)
        return bool(self._round)

    def teach_span(self, key: str, start: float, end: float, label: str) -> int:
        """Returns how many rows of the history were taught, and so left it."""
        if not self.history:
            raise Rejected("no [history] table")
        self.commit()
        return self.teach_history(self.history.in_span(key, start, end), label, "span")

    def teach_history(self, ids: "array[int]", label: str, outcome: str) -> int:
        """`outcome` is the counter: "span" or "default"."""
        assert self.history
        now, wall, taught = self.clock.now(), time.time(), 0
        for key, row, moment in self.history.claim(ids):
            self.breathe()
            try:
                member = self.fleet.member(key)
                member.pipeline.teach(row.x, label, row.answer, moment, wall)
            except Rejected:
                if outcome == "span":
                    raise
                self.context.labels["refused"] += 1
            else:
                self._settle(member, now)
                self._waiting.close_if_at((key, row.id or ""), moment)
                self.context.labels[outcome] += 1
                taught += 1
        return taught

    def gather_counts(self) -> None:
        """Bring the ledger up to date."""
        self.clock.stamp(self.store.ledger)
        self._waiting.expire(self.store.ledger.now)
        self.counters.labels = dict(self.context.labels)

    @property
    def mismatch(self) -> str | None:
        """Says so if the last row's own message had no field that the model knows."""
        if self._sample is None:
            return None
        member, row = self._sample
        known = member.learner.fields
        names = self.context.selector.apply(row).keys()
        if not (known and names and names.isdisjoint(known)):
            return None
        return (
            f"rows have the fields {sorted(names)[:8]}, but the model knows only "
            f"{sorted(known)[:8]}; [rows] rename can match them"
        )

    @property
    def rows_waiting(self) -> int:
        return sum(bool(data) for _, data in self._waiting.entries.values())

    def breathe(self) -> None:
        """Call between the steps of long work, wherever a commit would leave a sound store."""
        self.keep_alive()
        if self.store.backlog > BACKLOG_BYTES:
            self.commit()

    def commit(self) -> None:
        """Make every lesson so far durable, with the rows that wait and the counters."""
        store = self.store
        self.gather_counts()
        changes = self._waiting.changes()
        for address, entry in changes.items():
            if entry is None:
                store.later("DELETE FROM waiting WHERE key = ? AND id = ?", *address)
        for address, entry in changes.items():
            if entry is not None:
                store.later("REPLACE INTO waiting VALUES (?, ?, ?, ?)", *address, *entry)
        self._waiting.mark_saved()
        self.fleet.checkpoint_long_journals()
        self.deliveries.save()
        store.commit()
        self._committed_row, self._owes_commit = store.last_row, False
