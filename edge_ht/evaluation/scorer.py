"""Counts answers against labels, in C, and turns the counts into scores."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from edge_ht._core import ffi, lib
from edge_ht.errors import LimitError
from edge_ht.models import Labels, Outcome


class Counts:
    """What scores are worked out from. Those of several runs add up."""

    def __init__(self, parts: Iterable["Counts"] = ()) -> None:
        self.confusion: Counter[tuple[Any, Any]] = Counter()  # by truth and answer
        self.rules_right = [0] * lib.EHT_RULES
        self.loss = 0.0
        self.overconfidence = [0.0] * lib.EHT_CONFIDENCE_BINS
        for part in parts:
            self.confusion.update(part.confusion)
            self.rules_right = _added(self.rules_right, part.rules_right)
            self.loss += part.loss
            self.overconfidence = _added(self.overconfidence, part.overconfidence)

    @property
    def rows(self) -> int:
        return self.confusion.total()

    @property
    def right(self) -> int:
        return sum(count for (truth, answer), count in self.confusion.items() if truth == answer)

    def scores(self) -> dict[str, Any]:
        """A score is None where nothing defines it, as with kappa on a single class."""
        truths: Counter[Any] = Counter()
        answers: Counter[Any] = Counter()
        for (truth, answer), count in self.confusion.items():
            truths[truth] += count
            answers[answer] += count
        rows, right = self.rows, self.right
        answered = rows - answers.pop(None, 0)
        chance = sum(count * answers[label] for label, count in truths.items())
        classes = sorted(truths | answers, key=_natural)

        def kappa(rule: int) -> float | None:
            return _share(right - self.rules_right[rule], rows - self.rules_right[rule])

        return {
            "rows_scored": rows,
            "accuracy": _share(right, rows),
            "majority_accuracy": _share(self.rules_right[lib.EHT_MAJORITY], rows),
            "repeat_accuracy": _share(self.rules_right[lib.EHT_REPEAT], rows),
            "kappa": _share(right * rows - chance, rows * rows - chance),
            "kappa_m": kappa(lib.EHT_KAPPA_MAJORITY),
            "kappa_t": kappa(lib.EHT_KAPPA_REPEAT),
            "log_loss": _share(self.loss, answered),
            "calibration_error": _share(sum(map(abs, self.overconfidence)), answered),
            "class_rows": {label: truths[label] for label in classes},
            "recall": {c: _share(self.confusion[c, c], truths[c]) for c in classes},
            "confusion": {t: {a: self.confusion[t, a] for a in classes} for t in classes},
        }


def _added(left: list[Any], right: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(left, right, strict=True)]


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _natural(label: object) -> tuple[int, str]:
    """Puts class 2 before class 10."""
    text = str(label)
    return (len(text) if text.isdecimal() else 1 << 30), text


class Scorer:
    def __init__(self, delay: int, window: int) -> None:
        self._classes: dict[Any, int] = {}
        self._state = state = ffi.new("eht_scorer *")
        # C keeps only pointers to these.
        self._confusion = ffi.new("uint64_t[]", 1)
        self._guesses = bytearray(b"\xff") * ((delay + 1) * ffi.sizeof("eht_guess"))  # all -1
        state.guesses, state.guess_count = ffi.from_buffer("eht_guess[]", self._guesses), delay + 1
        self._window = ffi.new("eht_verdict[]", window)
        state.window, state.window_size = self._window, window
        state.guess = -1, -1
        state.tally.likelihood = 1.0

    def add(self, labels: Labels, outcome: Outcome, answer_names: Sequence[Any]) -> None:
        """`answer_names` are the model's labels, which the outcome's codes index."""
        answered = ffi.new("eht_answered *")
        answered.rows, answered.stride = len(outcome.codes), outcome.stride
        answered.truths = ffi.from_buffer("int32_t[]", labels.codes)
        answered.answers = ffi.from_buffer("int32_t[]", outcome.codes)
        answered.probabilities = ffi.from_buffer("float[]", outcome.probabilities)
        answered.truth_classes = truth_classes = self._indexes(labels.names)
        answered.answer_classes = answer_classes = self._indexes(answer_names)
        answered.answer_count = len(answer_names)
        lib.eht_score(self._state, answered)
        del truth_classes, answer_classes  # named only to outlive the call

    def _indexes(self, names: Sequence[Any]) -> Any:
        classes, tally = self._classes, self._state.tally
        indexes = [classes.setdefault(name, len(classes)) for name in names]
        if len(classes) > lib.EHT_SCORED_CLASSES:
            raise LimitError(f"there may be at most {lib.EHT_SCORED_CLASSES} classes")
        if len(classes) > tally.stride:
            old, new = tally.stride + 1, len(classes) + 1
            confusion = ffi.new("uint64_t[]", new * new)
            for truth in range(tally.stride):
                confusion[truth * new : truth * new + old] = self._confusion[
                    truth * old : (truth + 1) * old
                ]
            tally.confusion = self._confusion = confusion
            tally.stride = len(classes)
        return ffi.new("int32_t[]", indexes)

    def overall(self) -> Counts:
        return self._counts(self._state.tally)

    def recent(self) -> Counts:
        """Of the last `window` labelled rows."""
        state = self._state
        confusion = ffi.new("uint64_t[]", len(self._confusion))
        tally = ffi.new("eht_tally *", {"confusion": confusion, "stride": state.tally.stride})
        tally.likelihood = 1.0
        scored = min(sum(state.tally.rules_right), state.window_size)
        lib.eht_tally_verdicts(tally, self._window, scored)
        return self._counts(tally)

    def _counts(self, tally: Any) -> Counts:
        counts, names = Counts(), list(self._classes)
        for index, truth in enumerate(names):
            row = ffi.unpack(tally.confusion + index * (tally.stride + 1), len(names) + 1)
            for answer, count in zip([None, *names], row, strict=True):
                if count:
                    counts.confusion[truth, answer] = count
        counts.rules_right = [
            sum(rows for bits, rows in enumerate(tally.rules_right) if bits >> rule & 1)
            for rule in range(lib.EHT_RULES)
        ]
        counts.loss = tally.rescalings * 512 * math.log(2) - math.log(tally.likelihood)
        counts.overconfidence = list(tally.overconfidence)
        return counts
