"""What every contender is asked to do, and how it is timed."""

import gc
import time
from typing import NamedTuple

import numpy as np

from peers.streams import pick

REGIMES = ["in order", "late", "shuffled", "labels stop"]


class Task(NamedTuple):
    stream: tuple
    delay: int = 0  # rows between a prediction and the learning of its label
    taught: int = 0  # if not 0, these rows are learned and the rest only predicted


class Result(NamedTuple):
    accuracy: float  # percent
    rows: int
    seconds: float

    @property
    def rate(self):
        return self.rows / self.seconds


def task(stream, regime):
    rows = len(stream.y)
    if regime == "shuffled":
        stream = pick(stream, np.random.default_rng(0).permutation(rows))
    delay = 1000 if regime == "late" else 0
    return Task(stream, delay, int(0.7 * rows) if regime == "labels stop" else 0)


def timed(function, clock=time.process_time):
    """The function's value and its seconds. Python's collector is kept out of the time."""
    gc.disable()
    try:
        start = clock()
        return function(), clock() - start
    finally:
        gc.enable()


def fastest(run, seconds=0.4, least=2):
    """The best of several runs: whatever else the machine does can only slow one."""
    results = []
    while len(results) < least or sum(result.seconds for result in results) < seconds:
        results.append(run())
    return max(results, key=lambda result: result.rate)


def on_arrays(make, job, clock=time.process_time):
    """Runs one of edge_ht's models."""
    (X, y, nominal), delay, taught = job
    model = make(nominal=nominal)

    def run():
        if not taught:
            return model.test_then_train(X, y, delay=delay)
        model.partial_fit(X[:taught], y[:taught])
        return model.predict(X[taught:])

    answers, seconds = timed(run, clock)
    answers = np.ma.filled(answers, 0)  # before its first label, MOA answers class 0
    return Result(100 * np.mean(answers == y[taught:]), len(y), seconds)


def predict_then_learn(model, rows):
    answers = []
    for x, y in rows:
        answers.append(model.predict_one(x))
        model.learn_one(x, y)
    return answers


def in_one_call(model, rows):
    return [model.test_then_train_one(x, y) for x, y in rows]


def on_dicts(make, rows, loop=predict_then_learn):
    """Runs a model of River's or of edge_ht's."""
    model = make()
    answers, seconds = timed(lambda: loop(model, rows))
    right = sum(answer == y for answer, (_, y) in zip(answers, rows, strict=True))
    return Result(100 * right / len(rows), len(rows), seconds)
