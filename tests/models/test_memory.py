"""max_bytes is a hard limit, and nbytes is what the allocator really holds."""

import ctypes
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support.streams import grid, is_forest, rough, small

from edge_ht.models import create

# glibc counts the blocks in its per-thread caches as in use, so the program runs without them.
MEASURE = """
import ctypes, json, sys
import numpy as np
from edge_ht.models import from_bytes

class Usage(ctypes.Structure):
    _fields_ = [("field", ctypes.c_size_t * 10)]

def held(mallinfo2=ctypes.CDLL(None).mallinfo2):
    mallinfo2.restype = Usage
    usage = mallinfo2()
    return usage.field[4] + usage.field[7]  # mapped blocks, and blocks in use

stored = sys.stdin.buffer.read()
X = np.random.default_rng(0).random((30_000, 12))
y = (3 * (X[:, 0] + X[:, 1])).astype(int)
from_bytes(stored).fit(X[:100], y[:100])
before = held()
model = from_bytes(stored).partial_fit(X, y)
grown, nbytes = held() - before, model.nbytes
del model
print(json.dumps([nbytes, grown, held() - before]))
"""
PYTHON_OBJECTS = 4096  # bytes that names and such may take from malloc


@pytest.mark.heavy
@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33")
@pytest.mark.parametrize("budget", [128 << 10, 8 << 20])
def test_nbytes_is_what_malloc_holds(kind, budget):
    printed = subprocess.check_output(
        [sys.executable, "-c", MEASURE],
        input=small(kind, max_bytes=budget).to_bytes(),
        env=os.environ | {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"},
    )
    nbytes, grown, left = json.loads(printed)
    assert 64 << 10 < nbytes <= budget
    assert grown == pytest.approx(nbytes, rel=0.03, abs=PYTHON_OBJECTS)
    assert left < PYTHON_OBJECTS


def test_the_budget_holds_after_every_row_as_the_schema_grows(kind):
    budget = (256 if is_forest(kind) else 64) << 10
    model, fullest = small(kind, max_bytes=budget, grace_period=5, tau=2), 0
    for i, (x, y) in enumerate(rough(1500)):
        model.learn_one(x | {f"extra {i // 100}": i % 7}, f"{y} {i // 500}")
        fullest = max(fullest, model.nbytes)
    assert 0.5 * budget < fullest <= budget  # a forest keeps half for background trees


@pytest.mark.heavy
def test_a_full_model_still_learns_a_new_rule(kind):
    model = small(kind, max_bytes=128 << 10)
    X, _ = grid(100_000)
    model.fit(X, np.sin(40 * X[:, 0] * X[:, 1]) > 0)
    assert model.nbytes > (0.45 if kind == "arf" else 0.6) * model.max_bytes  # half may lie idle
    answers = model.test_then_train(X, X[:, 2] > 0.5)
    assert (answers == (X[:, 2] > 0.5))[-2000:].mean() > 0.9


def test_rows_and_labels_are_not_leaked(kind):
    model = create(kind)
    key, word, label = "a key " * 2, "a word " * 2, "a label " * 2
    x = {key: 1.5, "mode": word}

    def use():
        model.learn_one(x, label), model.answer_one(x), model.test_then_train_one(x, label, w=2)
        model.predict_one({**x, ("unusual",): 1})
        return [sys.getrefcount(item) for item in (x, key, word, label)]

    assert [use() for _ in range(20)][-1] == use()
