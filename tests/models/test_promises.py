"""What every model promises. Two models are the same if their saved bytes are."""

import copy
import pickle
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.streams import all_nodes, grid, rough, small, teach

from edge_ht.errors import InputError, LimitError
from edge_ht.models import Labels, Table, available_simd, from_bytes, use_simd

ROWS = rough(900)
NAMES = ["level", "meter", "mode", "door", "late"]
X = np.array([[x.get(name) for name in NAMES] for x, _ in ROWS], object)
Y = [y for _, y in ROWS]
BY_POSITION = [(dict(enumerate(row)), y) for row, y in zip(X.tolist(), Y, strict=True)]


@pytest.fixture
def taught(kind):
    model = teach(small(kind), ROWS)
    assert len(all_nodes(model)) > 4
    return model


def test_kernels_agree_bit_for_bit(kind, kernel):
    results = []
    for name in kernel, available_simd()[-1]:
        use_simd(name)
        model = small(kind)
        _, probabilities = model.test_then_train(X, Y, proba=True)
        results.append(
            (model.to_bytes(), probabilities.tobytes(), model.explain_one(BY_POSITION[0][0]))
        )
    assert results[0] == results[1]


@pytest.mark.parametrize("size", [pytest.param(1, marks=pytest.mark.heavy), 63, 900])
def test_batches_give_the_answers_and_the_model_of_single_rows(kind, kernel, size):
    single, batched = small(kind), small(kind)
    expected = [single.test_then_train_one(x, y) for x, y in BY_POSITION]
    answers = [
        batched.test_then_train(X[i : i + size], Y[i : i + size]) for i in range(0, 900, size)
    ]
    assert [label for part in answers for label in part.tolist()] == expected
    assert batched.to_bytes() == single.to_bytes()


@pytest.mark.parametrize("delay", [0, 1, 70, 899, 5000])
def test_a_delay_learns_each_row_after_a_later_answer(kind, kernel, delay):
    single, expected = small(kind), []
    for i, (x, _) in enumerate(BY_POSITION):
        expected.append(single.answer_one(x))
        if i >= delay:
            single.learn_one(*BY_POSITION[i - delay])
    model = small(kind)
    labels, probabilities = model.test_then_train(X, Y, delay=delay, proba=True)
    assert labels.tolist() == [answer[0] for answer in expected]
    by_class = [[answer[1].get(label, 0) for label in model.classes_] for answer in expected]
    np.testing.assert_allclose(probabilities, by_class, rtol=1e-12)
    assert model.to_bytes() == small(kind).fit(X, Y).to_bytes()


def test_a_delay_carries_from_block_to_block(kind):
    values, codes = grid(600)
    labels, delay = Labels(codes.astype(np.int32), ["a", "b", "c"]), 25
    whole, blocks, answers = small(kind), small(kind), []
    expected = whole.run(Table(values, "wxyz"), labels, delay=delay).codes.tolist()
    for first in range(0, 600, 100):
        rows = slice(max(first - delay, 0), first + 100)
        answers += blocks.run(
            Table(values[rows], "wxyz"),
            labels._replace(codes=labels.codes[rows]),
            delay=delay,
            answered=first - rows.start,
            flush=first == 500,
        ).codes.tolist()
    assert answers == expected
    assert blocks.to_bytes() == whole.to_bytes()


def test_the_order_of_keys_is_irrelevant(kind, taught):
    draw = random.Random(0)
    shuffled = [(dict(draw.sample(list(x.items()), len(x))), y) for x, y in ROWS]
    assert teach(small(kind), shuffled).to_bytes() == taught.to_bytes()


def test_none_nan_infinity_and_absence_are_one(kind, taught):
    for missing in np.nan, np.inf, -np.inf:
        rows = [({n: missing if x.get(n) is None else x[n] for n in NAMES}, y) for x, y in ROWS]
        assert teach(small(kind), rows).to_bytes() == taught.to_bytes()


def test_frames_and_dicts_mix(kind, taught):
    pd = pytest.importorskip("pandas")
    frame, model = pd.DataFrame([x for x, _ in ROWS]), small(kind)
    model.partial_fit(frame[:200].drop(columns="late"), Y[:200])
    teach(model, ROWS[200:400])
    model.partial_fit(frame[400:][NAMES[::-1]].astype({"mode": "category"}), pd.Series(Y[400:]))
    assert model.to_bytes() == taught.to_bytes()
    assert model.predict(frame).tolist() == [model.predict_one(x) for x, _ in ROWS]


def test_predicting_and_looking_inside_change_nothing(kind, taught):
    watched = small(kind)
    for i, (x, y) in enumerate(ROWS):
        watched.answer_one({**x, "mode": f"unheard of {i % 3}", "stranger": 1.0})
        watched.test_then_train_one({**x, "level": 1e30}, None)
        if i % 50 == 0:
            watched.explain_one(x), watched.nodes(), watched.to_bytes()
            watched.run(Table(np.full((3, 2), 1e9), ["level", "stranger"]), proba=True)
        watched.learn_one(x, y)
    assert watched.to_bytes() == taught.to_bytes()


def test_all_ways_to_predict_agree(kind, kernel):
    model = small(kind).fit(X, Y)
    labels, probabilities = model.predict(X), model.predict_proba(X)
    assert model.classes_.tolist() == sorted(set(Y))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)
    for i in range(0, 900, 30):
        x = BY_POSITION[i][0]
        label, by_label, unfamiliar = model.answer_one(x)
        assert label == labels[i] == model.predict_one(x) == model.explain_one(x)["label"]
        assert by_label == model.predict_proba_one(x)
        assert by_label[label] == max(by_label.values())
        assert [by_label[k] for k in model.classes_] == pytest.approx(probabilities[i], rel=1e-12)
        # A name of an unusual type takes the path through Python.
        assert model.answer_one({**x, ("un", "usual"): 1}) == (
            label,
            pytest.approx(by_label),
            unfamiliar,
        )


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        copy.deepcopy,
        lambda m: pickle.loads(pickle.dumps(m)),
        lambda m: from_bytes(m.to_bytes()),
    ],
    ids=["copy", "deepcopy", "pickle", "bytes"],
)
def test_a_copy_is_independent_and_carries_on_alike(kind, taught, duplicate):
    original = teach(small(kind), ROWS[:250])
    before, twin = original.to_bytes(), duplicate(original)
    assert (type(twin), twin.get_params(), twin.nbytes) == (
        type(original),
        original.get_params(),
        original.nbytes,
    )
    assert teach(twin, ROWS[250:]).to_bytes() == taught.to_bytes()
    assert twin.nbytes == taught.nbytes
    assert original.to_bytes() == before


def test_input_is_neither_changed_nor_kept(kind):
    values, y = grid(300)
    x = {0: 0.5, 1: None}
    model = small(kind).fit(values, y)
    model.learn_one(x, 1)
    assert (values == grid(300)[0]).all()
    assert x == {0: 0.5, 1: None}
    before = model.to_bytes()
    values[:], y[:], x[0] = 9, 9, 9
    assert model.to_bytes() == before


def test_fit_forgets(kind, taught):
    assert taught.fit(*grid(300)).to_bytes() == small(kind).partial_fit(*grid(300)).to_bytes()
    assert taught.predict_one({0: 0.1}) == 0


def test_weights_mean_the_same_in_rows_and_batches(kind, kernel):
    weights = np.random.default_rng(0).choice([0, 0.25, 1, 7], 900)
    single = small(kind)
    for (x, y), w in zip(BY_POSITION, weights, strict=True):
        single.learn_one(x, y, w=w)
    assert small(kind).fit(X, Y, sample_weight=weights).to_bytes() == single.to_bytes()
    assert single.rows_learned == np.count_nonzero(weights)


def test_a_weight_of_zero_teaches_nothing(taught):
    before = taught.to_bytes()
    taught.learn_one({"new": 1.0, "mode": "new"}, "new", w=0)
    taught.learn_one(*ROWS[0], w=0)
    assert taught.to_bytes() == before


@pytest.mark.parametrize("favoured", ["a", "b"])
def test_the_heavier_label_wins(kind, favoured):
    model = small(kind)
    for label in ["a", "b"] * 200:
        model.learn_one({"x": 1.0}, label, w=20 if label == favoured else 1)
    assert model.predict_one({"x": 1.0}) == favoured


def test_rows_without_a_label_are_only_answered(kind):
    values, y = grid(300)
    hidden = np.arange(300) % 3 == 1
    expected = small(kind).fit(values[~hidden], y[~hidden]).to_bytes()
    for labels in (
        np.ma.array(y, mask=hidden),
        [None if h else k for h, k in zip(hidden, y, strict=True)],
    ):
        model = small(kind)
        assert model.test_then_train(values, labels).count() == 299
        assert model.to_bytes() == expected


REFUSED = {
    "X has 1 rows, but y has 2": lambda m: m.partial_fit([[1, 2, 3, 4]], [0, 1]),
    "X has 2 columns.* taught 4": lambda m: m.partial_fit([[1, 2]], [0]),
    "X has 5 columns": lambda m: m.predict([[1] * 5]),
    r"2-D.*\(4,\)": lambda m: m.predict([1, 2, 3, 4]),
    r"2-D.*\(1, 1, 4\)": lambda m: m.fit(np.ones((1, 1, 4)), [0]),
    "differ in length": lambda m: m.fit([[1, 2], [3]], [0, 1]),
    "y must be 1-D": lambda m: m.fit(np.ones((2, 4)), np.ones((2, 2))),
    "y is None": lambda m: m.fit(np.ones((2, 4)), None),
    "no label for row 1": lambda m: m.partial_fit(np.ones((2, 4)), [7, None]),
    "label cannot be inf": lambda m: m.partial_fit(np.ones((2, 4)), [7, np.inf]),
    "a label must be .* not None": lambda m: m.learn_one({"new": 1}, None),
    r"a label must be .* not \[1\]": lambda m: m.learn_one({0: 1}, [1]),
    "feature 'tags'.* not list": lambda m: m.learn_one({"new": 1, "tags": []}, "new"),
    "feature 0.* not list": lambda m: m.predict_one({0: [1]}),
    "feature 1.* not complex": lambda m: m.learn_one({1: np.complex128(1)}, 0),
    "column 0 holds complex": lambda m: m.predict(np.ones((1, 4), complex)),
    "feature's name .* not None": lambda m: m.learn_one({None: 1}, 0),
    "x must be a dict.* not list": lambda m: m.predict_one([1, 2, 3, 4]),
    "w must be from 0": lambda m: m.learn_one({0: 1}, 0, w=-1),
    "w must be from 0 .* not nan": lambda m: m.learn_one({0: 1}, 0, w=np.nan),
    "w must be a number": lambda m: m.learn_one({0: 1}, 0, w="1"),
    "weight must be 0, or": lambda m: m.partial_fit(np.ones((2, 4)), [7, 8], sample_weight=[1, -1]),
    r"sample_weight has shape \(1,\)": lambda m: m.fit(np.ones((2, 4)), [7, 8], [1]),
    "delay must be from 0": lambda m: m.test_then_train(np.ones((2, 4)), [7, 8], delay=-1),
    "delay must be a whole": lambda m: m.test_then_train(np.ones((2, 4)), [7, 8], delay=0.5),
    "holds at most 256": lambda m: m.partial_fit(np.ones((254, 4)), np.arange(254) + 3),
    "300 distinct labels": lambda m: m.partial_fit(np.ones((300, 4)), np.arange(300)),
    "at most 60,000 numeric": lambda m: m.run(
        Table(np.ones((1, 60_001)), range(60_001)), Labels(np.zeros(1, np.int32), [0])
    ),
    "out of range": lambda m: m.run(
        Table(np.ones((1, 4)), range(4)), Labels(np.ones(1, np.int32), [0])
    ),
    "C-ordered array of double": lambda m: m.run(Table(np.ones((1, 4), np.float32), range(4))),
    "same name": lambda m: m.run(Table(np.ones((1, 2)), [0, 0])),
    "tree must be from 0": lambda m: m.nodes(10_000),
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_error_names_its_cause_and_leaves_the_model_as_it_was(kind, message):
    values, y = grid(200)
    model = small(kind).fit(values[:100], y[:100])
    before = model.to_bytes()
    with pytest.raises(InputError, match=message):
        REFUSED[message](model)
    assert model.to_bytes() == before
    assert (
        model.partial_fit(values[100:], y[100:]).to_bytes() == small(kind).fit(values, y).to_bytes()
    )


def test_what_cannot_fit_the_budget_is_refused_with_the_minimum(kind):
    model = teach(small(kind, max_bytes=256 << 10), ROWS)
    before, wide = model.to_bytes(), {f"f{i}": 0.5 for i in range(5000)}
    with pytest.raises(LimitError, match=r"minimum is \d+") as refusal:
        model.learn_one(ROWS[0][0] | wide, "new")
    assert model.to_bytes() == before
    roomy = teach(small(kind, max_bytes=int(str(refusal.value).split()[-1])), ROWS)
    roomy.learn_one(ROWS[0][0] | wide, "new")
    assert roomy.nbytes <= roomy.max_bytes


@pytest.mark.heavy
def test_threads_that_share_a_model_cannot_corrupt_it(kind):
    model, (values, y) = small(kind), grid(400)
    labels, start = Labels(y.astype(np.int32), ["a", "b", "c"]), threading.Barrier(4)

    def by_rows(turn):
        for i, (x, label) in enumerate(ROWS[:150]):
            model.test_then_train_one({**x, f"word {turn}": f"w{i % 12}"}, label)

    def by_tables(turn):
        model.run(Table(values, ["level", "meter", "late", f"number {turn}"]), labels, proba=True)

    def reading(_):
        for x, _ in ROWS[:5]:
            assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)
            from_bytes(model.to_bytes()).nodes(), model.explain_one(x)

    def repeat(job):
        start.wait()
        for turn in range(12):
            job(turn)

    model.learn_one(*ROWS[0])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(repeat, [by_rows, by_rows, by_tables, reading]))
    finally:
        sys.setswitchinterval(interval)
    assert model.rows_learned == 1 + 12 * (2 * 150 + 400)
    assert b"null" not in model.to_bytes().partition(b'"words"')[2].partition(b"]")[0]


@pytest.mark.heavy
def test_array_calls_release_the_gil(kind):
    model, (values, y) = small(kind), grid(50_000)
    table, labels = Table(values, range(4)), Labels(y.astype(np.int32), [0, 1, 2])
    seen_busy = threading.Event()

    def learn():
        for _ in range(200):
            if not seen_busy.is_set():
                model.run(table, labels)

    # Without forced switches, this thread can only run while the other has let go of the GIL.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        (thread := threading.Thread(target=learn)).start()
        if model._busy:
            seen_busy.set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen_busy.is_set()
