"""edge_ht.sklearn, under scikit-learn's own checks and in its own tools."""

import numpy as np
import pytest
from support.streams import grid, is_forest

import edge_ht
from edge_ht.errors import InputError
from edge_ht.models import MODEL_TYPES, create

pytest.importorskip("pandas")
pytest.importorskip("sklearn")
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

# scikit-learn excuses its own stream learners and forests from these checks too.
ORDER_MATTERS = {
    f"check_sample_weight_equivalence_on_{form}_data": "it shuffles the rows; their order matters"
    for form in ("dense", "sparse")
}


@pytest.fixture
def arguments(kind):
    return {"n_trees": 5} if is_forest(kind) else {}


@pytest.fixture
def model(kind, arguments):
    return getattr(edge_ht.sklearn, MODEL_TYPES[kind].__name__)(**arguments)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_scikit_learns_estimator_checks(model):
    results = check_estimator(model, expected_failed_checks=ORDER_MATTERS, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50
    check_dataframe_column_names_consistency(type(model).__name__, model)


def test_it_is_the_same_model(model, kind, arguments):
    assert model.fit(*grid(500)).to_bytes() == create(kind, **arguments).fit(*grid(500)).to_bytes()


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_cross_validation_in_a_pipeline(model, load):
    X, y = load(return_X_y=True, as_frame=True)
    assert cross_val_score(make_pipeline(StandardScaler(), model), X, y).mean() > 0.85


def test_a_grid_search(model):
    search = GridSearchCV(
        model,
        {"max_bytes": 2 ** np.arange(18, 21)},
        scoring="neg_log_loss",
        cv=3,
        error_score="raise",
    )
    search.fit(*grid(3000))
    assert search.best_score_ > -0.5
    assert search.best_estimator_.nbytes <= search.best_params_["max_bytes"]


def test_a_frame_with_words_and_gaps(model):
    X, y = grid(600)
    frame = pd.DataFrame({"mode": np.array(["eco", "boost", "away"])[y], "noise": X[:, 3]})
    frame.iloc[::7, 1] = None
    assert cross_val_score(model, frame, pd.Series(y).map("class {}".format)).mean() > 0.95


def test_arrays_and_frames_stand_for_each_other(model):
    X, y = grid(300)
    frame = pd.DataFrame(X, columns=list("abcd"))
    for fitted, asked in (frame, X), (X, frame):
        expected = model.fit(fitted, y).predict_proba(fitted)
        with pytest.warns(UserWarning, match="feature names"):
            assert (model.predict_proba(asked) == expected).all()


def test_announced_classes_have_columns_before_they_are_taught(model):
    model.partial_fit([[0.0], [0.1]], ["b", "b"], classes=["c", "b", "a"])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba([[0.0]]).tolist() == [[0, 1, 0]]


def test_arguments_are_checked_by_fit_and_a_failed_fit_changes_nothing(model):
    with pytest.raises(NotFittedError):
        model.predict([[1.0]])
    X, y = grid(100)
    before = model.fit(X, y).predict_proba(X)
    with pytest.raises(InputError, match="max_bytes"):
        model.set_params(max_bytes=-1).fit(X[:, :2], y)
    assert (model.predict_proba(X) == before).all()


def test_rivers_verbs_work_too(model):
    assert model.predict_one({"x": 1.0}) is None
    model.learn_one({"x": 1.0}, "a")
    assert model.predict(pd.DataFrame({"x": [1.0]})).tolist() == ["a"]


def test_fit_shuffles_a_table_that_is_sorted_by_class(model, kind, arguments):
    X, y = load_iris(return_X_y=True, as_frame=True)
    in_order = create(kind, **arguments).fit(X, y).to_bytes()
    assert model.partial_fit(X, y).to_bytes() == in_order != model.fit(X, y).to_bytes()
    assert cross_val_score(edge_ht.sklearn.ARF(), X, y).mean() > 0.9  # 0.78 in order


def test_after_an_encoder_that_gives_a_sparse_matrix():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), edge_ht.sklearn.CompactGAHT())
    assert cross_val_score(pipeline, X.round(), y, error_score="raise").mean() > 0.85


def test_a_plain_model_points_to_its_estimator():
    with pytest.raises(InputError, match=r"need edge_ht\.sklearn\.LMHT"):
        cross_val_score(edge_ht.LMHT(), *load_iris(return_X_y=True))
