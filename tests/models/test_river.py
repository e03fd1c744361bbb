"""edge_ht.river, under River's own checks and in River's own tools."""

import pickle
import subprocess
import sys

import pytest
from support.streams import is_forest, rough, teach

import edge_ht
from edge_ht.models import MODEL_TYPES, create

pytest.importorskip("river")
from river import (
    checks,
    datasets,
    ensemble,
    evaluate,
    feature_extraction,
    metrics,
    preprocessing,
    tree,
)


@pytest.fixture
def arguments(kind):
    return {"n_trees": 5} if is_forest(kind) else {}


@pytest.fixture
def model(kind, arguments):
    return getattr(edge_ht.river, MODEL_TYPES[kind].__name__)(**arguments)


def test_neither_library_is_imported_until_it_is_asked_for():
    program = (
        "import sys, edge_ht; edge_ht.LMHT().learn_one({'x': 1}, 'a'); "
        "assert not {'river', 'sklearn', 'numpy'} & set(sys.modules); "
        "edge_ht.river.LMHT(); edge_ht.sklearn.LMHT()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_rivers_estimator_checks(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_it_is_the_same_model(model, kind, arguments):
    assert (
        teach(model, rough(300)).to_bytes()
        == teach(create(kind, **arguments), rough(300)).to_bytes()
    )
    assert model.clone().rows_learned == 0
    assert model.clone(include_attributes=True).to_bytes() == model.to_bytes()


def test_it_takes_the_place_of_rivers_tree_in_a_pipeline(model):
    def score(last_step):
        pipeline = preprocessing.StandardScaler() | last_step
        return pipeline, evaluate.progressive_val_score(
            datasets.Phishing(), pipeline, metrics.ROCAUC()
        ).get()

    pipeline, ours = score(model)
    assert ours > score(tree.HoeffdingTreeClassifier())[1] - 0.02
    x, y = next(iter(datasets.Phishing()))
    assert "Path" in pipeline.debug_one(x)
    assert pickle.loads(pickle.dumps(pipeline)).predict_proba_one(x) == pipeline.predict_proba_one(
        x
    )
    before = model.to_bytes()
    pipeline.learn_one(x, y, w=0)
    assert model.to_bytes() == before


def test_it_learns_from_n_grams(model):
    pipeline = feature_extraction.BagOfWords(ngram_range=(1, 2)) | model
    teach(pipeline, [("pump runs well", "ok"), ("pump pump rattles", "fault")] * 50)
    assert pipeline.predict_one("pump pump rattles") == "fault"


def test_it_serves_in_rivers_ensembles(model):
    bagged = ensemble.BaggingClassifier(model, n_models=3, seed=1)
    score = evaluate.progressive_val_score(
        datasets.Phishing().take(500), bagged, metrics.Accuracy()
    )
    assert score.get() > 0.8


def test_rivers_own_arguments_are_understood():
    ours = edge_ht.river.ARF(n_trees=3, nominal=["a"], poisson=2, leaf_prediction="majority")
    theirs = edge_ht.river.ARF(
        n_models=3, nominal_attributes=["a"], lambda_value=2, leaf_prediction="mc"
    )
    assert theirs.clone().to_bytes() == ours.to_bytes()
    with pytest.raises(TypeError, match="no argument 'max_depth'; it takes max_bytes"):
        edge_ht.river.LMHT(max_depth=4)
