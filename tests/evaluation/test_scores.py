"""Scores against scikit-learn's, and against plain loops over the same model."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import edge_ht
from edge_ht import generators
from edge_ht.errors import InputError
from edge_ht.models import MODEL_TYPES, create

X, y, _ = generators.waveform(3000)


def small(kind):
    few_trees = {"n_trees": 3} if "n_trees" in MODEL_TYPES[kind].argument_names() else {}
    return create(kind, **few_trees)


@pytest.mark.parametrize("delay", [0, 1, 700, 2900])
@pytest.mark.parametrize("kind", MODEL_TYPES)
def test_scores_equal_those_of_scikit_learn(kind, delay):
    model, twin = small(kind), small(kind)
    report = edge_ht.evaluate(model, X, y, delay=delay, window=500)
    answers, probabilities = twin.test_then_train(X, y, delay=delay, proba=True)
    assert model.to_bytes() == twin.to_bytes()

    for scores, rows in [(report, slice(None)), (report["window"], slice(-500, None))]:
        truths, said, odds = y[rows], answers.filled(-1)[rows], probabilities[rows]
        assert scores["rows_scored"] == len(truths)
        assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truths, said))
        assert scores["kappa"] == pytest.approx(metrics.cohen_kappa_score(truths, said))
        matrix = metrics.confusion_matrix(truths, said, labels=[0, 1, 2])
        assert [list(row.values()) for row in scores["confusion"].values()] == matrix.tolist()
        recall = metrics.recall_score(truths, said, labels=[0, 1, 2], average=None)
        assert list(scores["recall"].values()) == pytest.approx(recall)

        truths, odds, said = truths[said >= 0], odds[said >= 0], said[said >= 0]
        loss = metrics.log_loss(truths, odds.astype(np.float32), labels=[0, 1, 2])
        assert scores["log_loss"] == pytest.approx(loss, rel=1e-4)
        gaps = pd.Series(odds.max(axis=1) - (said == truths))
        bins = np.minimum(odds.max(axis=1) * 10, 9).astype(int)
        error = gaps.groupby(bins).sum().abs().sum() / len(gaps)
        assert scores["calibration_error"] == pytest.approx(error, abs=1e-3)


@pytest.mark.parametrize("delay", [0, 5])
def test_baselines_know_only_the_labels_that_have_arrived(delay):
    generator = np.random.default_rng(1)
    labels = [None if generator.random() < 0.1 else int(label) for label in np.repeat(y[:200], 4)]
    order = list(dict.fromkeys(label for label in labels if label is not None))

    def guesses(known):
        known = [label for label in known if label is not None]
        return (max(order, key=Counter(known).__getitem__), known[-1]) if known else (None, None)

    scored = [(row, label) for row, label in enumerate(labels) if label is not None]
    late = [(label, *guesses(labels[: max(row - delay, 0)])) for row, label in scored]
    report = edge_ht.evaluate(edge_ht.LMHT(), X[:800], labels, delay=delay)
    assert (report["rows"], report["rows_scored"]) == (800, len(scored))
    assert report["majority_accuracy"] == np.mean([label == most for label, most, _ in late])
    assert report["repeat_accuracy"] == np.mean([label == last for label, _, last in late])

    majority = np.mean([label == guesses(labels[: row + 1])[0] for row, label in scored])
    repeat = np.mean([label == guesses([order[0], *labels[:row]])[1] for row, label in scored])
    assert report["kappa_m"] == pytest.approx((report["accuracy"] - majority) / (1 - majority))
    assert report["kappa_t"] == pytest.approx((report["accuracy"] - repeat) / (1 - repeat))


@pytest.mark.parametrize("delay", [0, 100])
def test_each_fold_tests_every_row_and_skips_its_own(delay):
    model = edge_ht.GAHT()
    report = edge_ht.evaluate(model, X, y, folds=7, delay=delay)
    weights = [np.arange(len(y)) % 7 != fold for fold in range(7)]
    answers = [edge_ht.GAHT().test_then_train(X, y, w, delay=delay).filled(-1) for w in weights]
    accuracies = [np.mean(said == y) for said in answers]
    assert report["fold_accuracies"] == pytest.approx(accuracies)
    assert report["accuracy"] == pytest.approx(np.mean(accuracies))
    assert (report["rows"], report["rows_scored"], model.rows_learned) == (3000, 3000, 0)


def test_a_taught_model_and_a_data_frame():
    frame = pd.DataFrame({"mode": ["eco", "boost", "eco", "boost"], "x": [1.0, np.nan, 1.0, 2.0]})
    model = edge_ht.LMHT()
    for _ in range(20):
        model.learn_one({"mode": "boost"}, "hi")
        model.learn_one({"mode": "eco"}, "lo")
    report = edge_ht.evaluate(model, frame, ["lo", "hi", "lo", "new"])
    assert report["recall"] == {"hi": 1, "lo": 1, "new": 0}
    assert report["confusion"]["new"] == {"hi": 1, "lo": 0, "new": 0}


def test_a_score_that_nothing_defines_is_none():
    report = edge_ht.evaluate(edge_ht.LMHT(), [[1.0]], ["a"])
    assert report["accuracy"] == 0
    assert [report[key] for key in ("kappa_m", "kappa_t", "log_loss")] == [None] * 3


def test_delay_carries_words_and_new_columns_across_blocks(tmp_path):
    rows = [(f"w{i}" if i % 2 else "same", i % 10, "ab"[i % 10 > 4]) for i in range(160_000)]
    rows[150_000] = (7, "broken", "c")
    path = tmp_path / "log.csv"
    path.write_text("word,x,y\n" + "".join(f"{word},{x},{label}\n" for word, x, label in rows))
    late, prompt = edge_ht.LMHT(), edge_ht.LMHT()
    edge_ht.evaluate(late, edge_ht.read(path), delay=90_000)
    for word, x, label in rows:
        prompt.learn_one({"word": word, "x": x}, label)
    assert late.to_bytes() == prompt.to_bytes()


def test_plotting_changes_no_score(tmp_path):
    plotted = edge_ht.evaluate(edge_ht.GAHT(), X, y, delay=50, plot=tmp_path / "run.svg")
    plain = edge_ht.evaluate(edge_ht.GAHT(), X, y, delay=50)
    assert plotted["confusion"] == plain["confusion"]
    assert "repeat the last label" in (tmp_path / "run.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": y, "delay": -1}, "delay must be"),
        ({"y": y, "folds": 0}, "folds must be"),
        ({"y": y, "window": 2.5}, "window must be"),
        ({"y": y, "plot": "run.txt"}, r"\.png"),
        ({"y": y[:5]}, "3000 rows and y has 5"),
        ({}, "give X and y"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        edge_ht.evaluate(edge_ht.LMHT(), X, **arguments)


def test_pairs_and_a_path_are_streams_too(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("x,y\n" + "".join(f"{i % 7},{'ab'[i % 7 > 2]}\n" for i in range(200)))
    from_path = edge_ht.evaluate(edge_ht.LMHT(), path)
    from_pairs = edge_ht.evaluate(edge_ht.LMHT(), iter(edge_ht.read(path)))
    assert from_path["rows"] == 200
    assert from_pairs["confusion"] == from_path["confusion"]
