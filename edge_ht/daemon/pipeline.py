"""One key's way from fields to predictions and lessons. It does no I/O and reads no clock.

`now` is seconds on a clock that never steps and runs on across restarts. `wall` is epoch seconds.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from edge_ht.daemon.assembly import Latest
from edge_ht.daemon.context import Context, class_of
from edge_ht.daemon.intake import Route, identity
from edge_ht.daemon.records import KeyState, Unlabelled
from edge_ht.daemon.rolling import Rolling, add_clock
from edge_ht.daemon.score import Score
from edge_ht.drift import ADWIN
from edge_ht.payloads import Rejected, Row, field_names


class Learner(Protocol):
    fields: set[str]
    version: str | None

    @property
    def answer(self) -> Callable[[Row], tuple[str | None, dict[str, float], float | None]]: ...

    def spelling(self, label: str, /) -> str: ...

    def teach(self, key: str, x: Row, label: str, time: float, wall: float, /) -> None:
        """Raises Rejected, with nothing learned, past a limit."""


class Prediction(Struct, omit_defaults=True, gc=False):
    label: str | None
    confidence: float | None
    probabilities: dict[str, float]
    unfamiliar: float | None = None
    id: Any = None
    model_version: str | None = None
    raw_label: str | None = None
    stale: bool = False
    key: str | None = None


class Pipeline:
    __slots__ = (
        "_context",
        "_detector",
        "_last",
        "_next_row",
        "_rolling",
        "_settled_at",
        "due",
        "key",
        "label_changed",
        "latest",
        "learner",
        "state",
    )

    def __init__(
        self, context: Context, key: str, learner: Learner, state: KeyState | None = None
    ) -> None:
        config = context.config
        self._context = context
        self.key = key
        self.learner = learner
        self.label_changed = False
        """Whether the held label was set, renewed or ended. Whoever stores it clears this."""
        self.state = state = state or KeyState()
        if state.settings != context.settings:  # a source that is gone must not speak for ever
            state.settings = context.settings
            if state.held_until:
                state.held_until = min(state.held_until, context.started + context.label_max_age)
            if state.fresh_until:
                state.fresh_until = min(state.fresh_until, context.started + context.longest_age)
        if not context.keyed:
            state.score = context.score
        self.latest = Latest(state.latest, context.origins)
        self._rolling = Rolling(config.rolling, state.rolling) if config.rolling else None
        self._detector: ADWIN | None = None
        self._last: Prediction | None = None
        self._next_row: float | None = None
        stopped = context.stopped
        lost_values = stopped is None or self.latest.expire_between(stopped, context.started)
        self._settled_at = context.started + config.rows.settle if lost_values else -math.inf
        state.latest, state.rolling = {}, None
        self.due = -math.inf if config.rows.every and state.fresh_until else self._next_due()
        """`tick` has nothing to do before this time."""

    def saved(self) -> KeyState:
        return replace(
            self.state,
            latest=self.latest.saved(),
            rolling=self._rolling and self._rolling.state(),
            detector=self._detector.to_bytes() if self._detector else self.state.detector,
        )

    def hear(self, route: Route, rows: list[Row], now: float, wall: float) -> list[Prediction]:
        """Take a message's rows. Each is answered, then learned, if its source makes rows."""
        context = self._context
        if route.makes_rows or context.config.rows.every:
            self._stay_fresh(now + route.max_age, now)
        if context.is_plain and not (route.merges or self.state.held_until):
            predictions = self._hear_plainly(rows, now, wall)
        else:
            answers = (self._hear_row(route, row, now, wall) for row in rows)
            predictions = [prediction for prediction in answers if prediction]
        if context.filters:
            for prediction in predictions:
                self._filter(prediction, now)
        return predictions

    def _hear_row(self, route: Route, row: Row, now: float, wall: float) -> Prediction | None:
        context = self._context
        x, label, row_id, time = context.take_apart(row, wall)
        if route.merges:
            self._merge(x, route, now)
        if not route.makes_rows:
            if label is not None:
                self.hold(label, now)
            return None
        x = self._assemble(x, now, time)
        prediction = self._answer(x, label or self.held_label(now), row_id, now, wall, time)
        if now < self._settled_at and (route.merges or len(context.config.source) > 1):
            self._withhold_if_incomplete(prediction, x)
        return prediction

    def _hear_plainly(self, rows: list[Row], now: float, wall: float) -> list[Prediction]:
        """`_hear_row` for rows that stand alone, in which each call that is spared shows."""
        context, learner = self._context, self.learner
        label_field = context.config.label.field
        names = field_names(rows)
        names.discard(label_field or "")
        if not (learner.fields and names <= learner.fields and names <= context.selector.unchanged):
            parts = (context.take_apart(row, wall)[:3] for row in rows)
            return [self._answer(x, label, row_id, now, wall, wall) for x, label, row_id in parts]
        predictions = []
        answer_to, version = learner.answer, learner.version
        for x in rows:
            label = x.pop(label_field) if label_field in x else None
            answer, odds, unfamiliar = answer_to(x)
            if answer is None or not x:
                answer = None
                predictions.append(Prediction(None, None, {}, unfamiliar, None, version))
            else:
                predictions.append(
                    Prediction(answer, odds[answer], odds, unfamiliar, None, version)
                )
            if label is not None and (label := class_of(label)) is not None:
                try:
                    self.teach(x, label, answer, wall, wall)
                except Rejected as refusal:
                    context.refused = refusal.reason
                answer_to, version = learner.answer, learner.version
        return predictions

    def seed(self, route: Route, rows: list[Row], now: float) -> None:
        """Take a retained message. Its age is unknown, so it makes no row; the timer may."""
        context = self._context
        most = context.config.limits.max_model_fields
        for row in rows:
            expiry = self.latest.seed(context.take_apart(row, 0.0)[0], route, now, most)
            if context.config.rows.every and expiry > now:
                self._stay_fresh(expiry, now)

    def hold(self, label: str | None, now: float, retained: bool = False) -> None:
        state = self.state
        if label != state.held or (label and not retained):
            self.label_changed = True
            state.held = label
            state.held_until = now + self._context.label_max_age if label else None
            self.due = min(self.due, self._next_due())

    def held_label(self, now: float) -> str | None:
        until, common = self.state.held_until, self._context.common
        if until is not None and now <= until:
            return self.state.held
        return common.held_label(now) if common and common is not self else None

    def label_late(
        self, row_id: str, label: str, now: float, wall: float
    ) -> tuple[Unlabelled, float] | None:
        """Returns the row that was taught and its time, if there was one."""
        waiting = self._context.waiting
        if waiting and (row := waiting.peek((self.key, row_id), now)):
            x, answer, time = row
            self.teach(x, label, answer, time, wall)
            waiting.close((self.key, row_id))
            self._context.labels["matched"] += 1
            return Unlabelled(x, answer, row_id), time
        return None

    def teach(self, x: Row, label: str, answer: str | None, time: float, wall: float) -> None:
        """Learn a row, and score the answer that it was given."""
        context, score, label = self._context, self.state.score, self.learner.spelling(label)
        if context.learns:
            self.learner.teach(self.key, x, label, time, wall)
        elif label not in score.totals and len(score.totals) >= context.config.limits.max_classes:
            raise Rejected("too many classes")
        baselines = score.add(label, answer)
        if context.keyed:
            context.score.tally(label, answer, *baselines)
        if answer is not None and self._error_rose(answer != label):
            context.drifted.append(self.key)

    def start_over(self) -> None:
        """The model was replaced: its score no longer counts, and a held label stops teaching."""
        self.state.score = Score() if self._context.keyed else self._context.score
        self.label_changed |= self.state.held_until is not None
        self.state.held_until = self.state.detector = self._detector = None

    def tick(self, now: float, wall: float) -> list[Prediction]:
        """What time alone brings about: a timed row, a debounced change, a stale answer."""
        state, every = self.state, self._context.config.rows.every
        predictions = []
        if state.held_until is not None and now >= state.held_until:
            state.held_until, self.label_changed = None, True
        if state.fresh_until is not None and now >= state.fresh_until:
            state.fresh_until = state.steady = state.rival_wins_at = self._next_row = None
            predictions.append(Prediction(None, None, {}, stale=True))
        if every and state.fresh_until is not None:
            if self._next_row is None:
                self._next_row = now + every
            elif now >= self._next_row:
                self._next_row = max(self._next_row, now - every / 2) + every
                predictions.append(self._timed_row(now, wall))
        if state.rival_wins_at is not None and now >= state.rival_wins_at:
            state.steady, state.rival_wins_at = state.rival, None
            odds = self._last.probabilities if self._last else {}
            predictions.append(Prediction(state.steady, odds.get(state.steady or ""), odds))
        self.due = self._next_due()
        return predictions

    def _next_due(self) -> float:
        state = self.state
        times = (state.held_until, state.fresh_until, state.rival_wins_at, self._next_row)
        return min((time for time in times if time is not None), default=math.inf)

    def _merge(self, x: Row, route: Route, now: float) -> None:
        most = self._context.config.limits.max_model_fields
        try:
            self.latest.update(x, route, now, most)
        except Rejected:
            if not self.learner.fields.issuperset(x):
                raise
            self.latest.keep_only(self.learner.fields)  # a flood of names must not shut these out
            self.latest.update(x, route, now, most)

    def _stay_fresh(self, until: float, now: float) -> None:
        state = self.state
        if state.fresh_until is not None:
            if until > state.fresh_until:
                state.fresh_until = until
        elif self._context.common is not self:
            state.fresh_until = until
            if every := self._context.config.rows.every:
                self._next_row = now + every
            self.due = self._next_due()

    def _timed_row(self, now: float, wall: float) -> Prediction:
        x = self._assemble({}, now, wall)
        prediction = self._answer(x, self.held_label(now), None, now, wall, wall)
        if now < self._settled_at:
            self._withhold_if_incomplete(prediction, x)
        if self._context.filters:
            self._filter(prediction, now)
        return prediction

    def _assemble(self, own: Row, now: float, time: float) -> Row:
        context = self._context
        shared = context.common.latest.current(now) if context.common else {}
        x = {**shared, **self.latest.current(now), **own}
        if self._rolling:
            self._rolling.extend(x, time if context.config.time_field else now)
        if context.config.rows.clock:
            add_clock(x, context.config.rows.clock, time)
        return x

    def _answer(
        self, x: Row, label: str | None, row_id: Any, now: float, wall: float, time: float
    ) -> Prediction:
        context, learner = self._context, self.learner
        answer, odds, unfamiliar = learner.answer(x)
        if learner.fields.isdisjoint(x) and learner.fields:  # the answer ignored the row
            answer, odds = None, {}
        confidence = None if answer is None else odds[answer]
        prediction = Prediction(answer, confidence, odds, unfamiliar, row_id, learner.version)
        if label is None:
            name = identity(row_id) if context.waiting else None
            if context.waiting and name:
                context.waiting.add((self.key, name), x, answer, time, now)
            if context.config.history:
                context.unlabelled.append((self.key, Unlabelled(x, answer, name), time))
            return prediction
        try:
            self.teach(x, label, answer, time, wall)
        except Rejected as refusal:
            context.refused = refusal.reason
            if refusal.reason == "too many fields":  # or the strangers would spoil the next row too
                for pipeline in filter(None, (self, context.common)):
                    pipeline.latest.keep_only(self.learner.fields)
        return prediction

    def _withhold_if_incomplete(self, prediction: Prediction, x: Row) -> None:
        """Just after a start, a value may be missing only because it has not come round yet."""
        if not self.learner.fields <= x.keys():
            prediction.raw_label, prediction.stale = prediction.label, True
            prediction.label = prediction.confidence = None

    def _filter(self, prediction: Prediction, now: float) -> None:
        output, state = self._context.config.output, self.state
        if prediction.stale:
            return
        self._last = prediction
        prediction.raw_label = label = prediction.label
        if (prediction.confidence or 0.0) < output.min_confidence:
            label = None
        if label == state.steady or state.steady is None or not output.debounce:
            state.steady, state.rival_wins_at = label, None
        elif state.rival_wins_at is None or label != state.rival:
            state.rival, state.rival_wins_at = label, now + output.debounce
            self.due = min(self.due, state.rival_wins_at)
        elif now >= state.rival_wins_at:
            state.steady, state.rival_wins_at = label, None
        prediction.label = state.steady
        prediction.confidence = prediction.probabilities.get(state.steady or "")

    def _error_rose(self, wrong: bool) -> bool:
        if self._detector is None:
            saved = self.state.detector
            self._detector = ADWIN.from_bytes(saved) if saved else ADWIN(mode="up")
        return self._detector.update(wrong)
