"""One key's way from fields to predictions and lessons. It does no I/O and reads no clock.

`now` is seconds on a clock that never steps and runs on across restarts. `wall` is epoch seconds.
"""

import math
import zlib
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from edge_ht.daemon.assembly import Latest, Selector
from edge_ht.daemon.config import DEFAULT_MAX_AGE, FOREVER, Config
from edge_ht.daemon.intake import NO_KEY, Route, identity
from edge_ht.daemon.records import KeyState, Unlabelled
from edge_ht.daemon.rolling import Rolling, add_clock
from edge_ht.daemon.score import Score
from edge_ht.daemon.waiting import Waiting
from edge_ht.drift import ADWIN
from edge_ht.payloads import Rejected, Row
from edge_ht.values import label_text, parse_time

_label_text = lru_cache(maxsize=256, typed=True)(label_text)


class Learner(Protocol):
    fields: set[str]
    version: str | None

    @property
    def answer(self) -> Callable[[Row], tuple[str | None, dict[str, float], float | None]]: ...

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


class Context:
    """What the pipelines of one daemon share, and the lists in which they leave their outputs."""

    def __init__(self, config: Config, waiting: Waiting | None = None) -> None:
        self.config = config
        self.selector = Selector(config.rows)
        self.label_field = config.label.field
        self.label_max_age = min(config.label.max_age, FOREVER)
        ages = [source.max_age for source in config.source] + [config.label.max_age]
        selection = (config.rows.keep, config.rows.drop, config.rows.rename)
        self.settings = zlib.crc32(repr((config.titles, ages, selection)).encode())
        self.id_field = config.label.id_field or "id"
        self.filters = bool(config.output.debounce or config.output.min_confidence)
        self.derives = bool(config.rolling or config.rows.clock)
        self.keyed = config.keyed
        self.learns = not config.fleet.follow
        self.waiting = waiting if config.label.topic and config.label.id_field else None
        self.score = Score()
        """Of all keys together."""
        self.common: Pipeline | None = None
        """Holds the values and the label that have no key, and so are every key's."""
        self.started = -math.inf
        self.stopped: float | None = None
        """When the previous run ended; None if it crashed, and so may have lost values."""
        self.labels: Counter[str] = Counter()
        self.refused: str | None = None
        self.unlabelled: list[tuple[str, Unlabelled, float]] = []
        self.drifted: list[str] = []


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
        self.state = state = state or KeyState()
        if state.settings != context.settings:  # a source that is gone must not speak for ever
            state.settings, state.latest = context.settings, {}
            if state.held_until:
                state.held_until = min(state.held_until, context.started + context.label_max_age)
            if state.fresh_until:
                state.fresh_until = min(state.fresh_until, context.started + DEFAULT_MAX_AGE)
        if not context.keyed:
            state.score = context.score
        self.latest = Latest(state.latest)
        self._rolling = Rolling(config.rolling, state.rolling) if config.rolling else None
        self._detector: ADWIN | None = None
        self._last: Prediction | None = None
        self._next_row: float | None = None
        lost_values = context.stopped is None or any(
            context.stopped <= expiry < context.started for expiry in self.latest.expiries.values()
        )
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
        context, state = self._context, self.state
        config = context.config
        if route.makes_rows or config.rows.every:
            self._stay_fresh(now + route.max_age, now)
        label_field, id_field, time_field = context.label_field, context.id_field, config.time_field
        unchanged, select = context.selector.unchanged.issuperset, context.selector.apply
        common, learner = context.common, self.learner
        assembles = route.merges or context.derives or self.latest.values or common is not None
        assembles = assembles or (len(config.source) > 1 and now < self._settled_at)
        held = self.held_label(now) if state.held_until or common else None
        is_plain = not (assembles or held or time_field or context.waiting or config.history)
        predictions = []
        for row in rows:
            label = row.pop(label_field, None) if label_field else None
            row_id = row.pop(id_field, None)
            if is_plain and label is None:  # most rows end here, so it is kept short
                answer, odds, unfamiliar = learner.answer(row if unchanged(row) else select(row))
                confidence = None if answer is None else odds[answer]
                predictions.append(
                    Prediction(answer, confidence, odds, unfamiliar, row_id, learner.version)
                )
                continue
            time = parse_time(row.pop(time_field, None)) if time_field else None
            time = wall if time is None else time
            x = row if unchanged(row) else select(row)
            if route.merges:
                self._merge(x, route, now)
            if not route.makes_rows:
                if label is not None:
                    self.hold(_label_text(label), now)
                continue
            if assembles:
                x = self._assemble(x, now, time)
            label = held if label is None else _label_text(label) or held
            prediction = self._answer(x, label, row_id, now, wall, time)
            if now < self._settled_at and (route.merges or len(config.source) > 1):
                self._withhold_if_incomplete(prediction, x)
            predictions.append(prediction)
        if context.filters:
            for prediction in predictions:
                self._filter(prediction, now)
        return predictions

    def seed(self, route: Route, rows: list[Row], now: float) -> None:
        """Take a retained message. Its age is unknown, so it makes no row."""
        config = self._context.config
        for row in rows if route.merges else ():
            for role in (config.label.field, self._context.id_field, config.time_field):
                row.pop(role or "", None)
            x = self._context.selector.apply(row)
            self.latest.seed(x, now, route.max_age, config.limits.max_model_fields)

    def hold(self, label: str | None, now: float, retained: bool = False) -> None:
        state = self.state
        if not (retained and label == state.held):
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
        context = self._context
        if context.learns:
            self.learner.teach(self.key, x, label, time, wall)
        elif label not in self.state.score.totals and (
            len(self.state.score.totals) >= context.config.limits.max_classes
        ):
            raise Rejected("too many classes")
        baselines = self.state.score.add(label, answer)
        if context.keyed:
            context.score.tally(label, answer, *baselines)
        if answer is not None and self._error_rose(answer != label):
            context.drifted.append(self.key)

    def start_over(self) -> None:
        """The model was replaced: its score no longer counts, and a held label stops teaching."""
        self.state.score = Score() if self._context.keyed else self._context.score
        self.state.held_until = self.state.detector = self._detector = None

    def tick(self, now: float, wall: float) -> list[Prediction]:
        """What time alone brings about: a timed row, a debounced change, a stale answer."""
        state, every = self.state, self._context.config.rows.every
        predictions = []
        if state.held_until is not None and now >= state.held_until:
            state.held_until = None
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
            self.latest.update(x, now, route.max_age, most)
        except Rejected:
            if not self.learner.fields.issuperset(x):
                raise
            self.latest.keep_only(self.learner.fields)  # a flood of names must not shut these out
            self.latest.update(x, now, route.max_age, most)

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
        context = self._context
        answer, odds, unfamiliar = self.learner.answer(x)
        confidence = None if answer is None else odds[answer]
        prediction = Prediction(answer, confidence, odds, unfamiliar, row_id, self.learner.version)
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


def split_by_key(context: Context, route: Route, rows: list[Row]) -> list[tuple[str, list[Row]]]:
    """Runs of rows that have the same key, in order. Takes the key's field out of the rows."""
    if not context.keyed:
        return [(NO_KEY, rows)]
    key_field = context.config.key_field
    runs: list[tuple[str, list[Row]]] = []
    for row in rows:
        named = identity(row.pop(key_field, None)) if key_field else None
        key = route.key or named or NO_KEY
        if key == NO_KEY and (route.makes_rows or route.key is not None):
            raise Rejected("no key")
        if len(key) > context.config.limits.max_text:
            raise Rejected("text too long")
        if runs and runs[-1][0] == key:
            runs[-1][1].append(row)
        else:
            runs.append((key, [row]))
    return runs
