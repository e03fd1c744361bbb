import gc
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from edge_ht import ARF, LMHTForest, generators
from edge_ht.models import from_bytes

X, Y, _ = generators.rbf(5000, classes=5, speed=1e-3)


def workers():
    found = set()
    for task in Path("/proc/self/task").iterdir():
        try:
            if (task / "comm").read_text() == "edge_ht-worker\n":
                found.add(int(task.name))
        except OSError:  # it has just ended
            continue
    return found


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(autouse=True)
def _no_workers_yet():
    gc.collect()
    eventually(lambda: not workers())


@pytest.mark.parametrize("kind", [ARF, LMHTForest])
@pytest.mark.parametrize("delay", [0, 100])
@pytest.mark.parametrize("classes", [5, 200])  # many classes make short slices, and the ring wraps
def test_any_number_of_threads_gives_the_same_bits(kind, delay, classes):
    y = Y if classes == 5 else (X[:, 0] * 100).astype(int) % classes
    results = set()
    for n_threads in (1, 2, 3, 16):
        model = kind(n_trees=7, n_threads=n_threads)
        _, probabilities = model.test_then_train(X, y, delay=delay, proba=True)
        results.add((probabilities.tobytes(), model.predict_proba(X).tobytes(), model.to_bytes()))
    assert len(workers()) >= 7
    assert len(results) == 1


def test_few_rows_are_not_handed_off():
    model = ARF(n_threads=2)
    model.partial_fit(X[:5], Y[:5])
    for x, y in zip(X[:200], Y, strict=False):
        model.test_then_train_one(dict(enumerate(x)), y)
    assert not workers()
    model.predict(X)
    assert len(workers()) == 2


def test_idle_workers_sleep_and_end_with_their_model():
    model = ARF(n_trees=10, n_threads=2).fit(X, Y)

    def activity():
        lines = [Path(f"/proc/self/task/{task}/status").read_text() for task in sorted(workers())]
        return [line for line in "".join(lines).splitlines() if "State" in line or "ctxt" in line]

    def undisturbed():
        before = activity()
        time.sleep(0.2)
        return activity() == before and sum("sleeping" in line for line in before) == 2

    eventually(undisturbed)
    del model
    gc.collect()
    eventually(lambda: not workers())


def test_workers_are_pinned_and_the_caller_is_not():
    allowed = os.sched_getaffinity(0)
    cores = [min(allowed), max(allowed)]
    model = ARF(n_trees=10, n_threads=3, cores=cores).fit(X, Y)
    pinned = sorted(tuple(os.sched_getaffinity(task)) for task in workers())
    assert pinned == [(cores[0],), (cores[0],), (cores[1],)]
    assert os.sched_getaffinity(0) == allowed
    del model


def test_threads_belong_to_the_machine_and_not_to_the_file():
    model = ARF(n_trees=10, n_threads=2).fit(X[:10], Y[:10])
    assert pickle.loads(pickle.dumps(model)).n_threads == 2
    loaded = from_bytes(model.to_bytes())
    assert loaded.n_threads == 1
    loaded.n_threads = 3
    loaded.predict(X)
    assert len(workers()) == 3


FORK = """
import os
from edge_ht import ARF, generators
X, y, _ = generators.rbf(3000)
model, unused = (ARF(n_trees=10, n_threads=2).fit(X, y) for _ in range(2))
expected = ARF(n_trees=10).fit(X, y).partial_fit(X, y).to_bytes()
child = os.fork()
del unused
assert model.partial_fit(X, y).to_bytes() == expected
assert not child or os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_process_starts_its_own_workers():
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORK], check=True, timeout=120)


def test_predicting_on_threads_changes_nothing():
    model = ARF(n_trees=10, n_threads=2).fit(X, Y)
    before = model.to_bytes()
    assert np.allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.to_bytes() == before
