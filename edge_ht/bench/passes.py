"""Times passes of test-then-train over a workload, within a budget of seconds."""

import pickle
from collections.abc import Callable
from time import perf_counter, perf_counter_ns
from typing import Any, NamedTuple, Protocol

import numpy as np

from edge_ht.bench.workload import Example, Workload
from edge_ht.models import create

FIRST_BATCH, LARGEST_BATCH = 16, 8192  # batches double, so a slow board still stops in time


class Learner(Protocol):
    """A new model, fed the workload in order."""

    def feed(self, start: int, stop: int) -> tuple[int, float]:
        """Gives the number of right answers, and the seconds spent in the model."""

    @property
    def one_row(self) -> Callable[[dict[str, Any], Any], object]: ...

    @property
    def nbytes(self) -> int: ...


class Ours:
    def __init__(self, workload: Workload, kind: str, **arguments: Any) -> None:
        self._workload = workload
        self._model = create(kind, nominal=workload.nominal, **arguments)
        self.one_row = self._model.test_then_train_one

    def feed(self, start: int, stop: int) -> tuple[int, float]:
        table, labels = self._workload.part(start, stop)
        began = perf_counter()
        answers = self._model.run(table, labels).codes
        seconds = perf_counter() - began
        codes = np.array([*map(labels.names.index, self._model.labels), -1])
        return int(np.sum(codes[np.asarray(answers)] == labels.codes)), seconds

    @property
    def nbytes(self) -> int:
        return self._model.nbytes


class River:
    def __init__(self, examples: list[Example], make: Callable[[], Any]) -> None:
        self._examples = examples
        self._model = make()

    def one_row(self, x: dict[str, Any], y: Any) -> object:
        answer = self._model.predict_one(x)
        self._model.learn_one(x, y)
        return answer

    def feed(self, start: int, stop: int) -> tuple[int, float]:
        began = perf_counter()
        right = sum(self.one_row(x, y) == y for x, y in self._examples[start:stop])
        return right, perf_counter() - began

    @property
    def nbytes(self) -> int:
        return len(pickle.dumps(self._model))


class Pass(NamedTuple):
    rows: int
    right: int
    seconds: float


def one_pass(learner: Learner, rows: int, budget: float = float("inf")) -> Pass:
    """Feeds the first `rows` rows, or as many as take about `budget` seconds."""
    done, right, seconds, size = 0, 0, 0.0, FIRST_BATCH
    while done < rows and seconds < budget:
        stop = min(done + size, rows)
        hits, spent = learner.feed(done, stop)
        done, right, seconds = stop, right + hits, seconds + spent
        affordable = (budget - seconds) * done / seconds
        size = int(max(min(2 * size, LARGEST_BATCH, affordable), FIRST_BATCH))
    return Pass(done, right, seconds)


def repeat(make: Callable[[], Learner], rows: int, budget: float) -> Pass:
    """The sum of whole passes, each on a new model: as many as fit the budget, and at least one."""
    began = perf_counter()
    passes = [one_pass(make(), rows)]
    while (perf_counter() - began) * (len(passes) + 1) / len(passes) < budget:
        passes.append(one_pass(make(), rows))
    done, right, seconds = map(sum, zip(*passes, strict=True))
    return Pass(done, right, seconds)


def latencies(learner: Learner, examples: list[Example], budget: float) -> list[int]:
    """Nanoseconds to predict and learn each dict, one call at a time."""
    found = []
    step = learner.one_row
    deadline = perf_counter() + budget
    for x, y in examples:
        began = perf_counter_ns()
        step(x, y)
        found.append(perf_counter_ns() - began)
        if perf_counter() > deadline:
            break
    return found
