"""The many ways in which users hold the same rows all give the same model."""

import collections
import decimal
import enum
import fractions
import math
import pickle
import types

import numpy as np
import pytest
from support.streams import accuracy, grid, rough, small, step, teach

from edge_ht import LMHT
from edge_ht.errors import InputError
from edge_ht.models import MODEL_TYPES, Labels, Table, create, from_bytes

X, Y = grid(300)
X = np.round(X * 64)  # exact in every type below
State = enum.Enum("State", "CLOSED OPEN")


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


def fitted(rows, labels=Y, **arguments):
    return small("lmht", **arguments).fit(rows, labels).to_bytes()


def taught(rows, labels=Y, **arguments):
    return teach(small("lmht", **arguments), zip(rows, labels, strict=True)).to_bytes()


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


ARRAY_FORMS = {
    "lists": np.ndarray.tolist,
    "tuples": lambda a: tuple(map(tuple, a)),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "unaligned": unaligned,
    "unmasked": np.ma.array,
    **{str(t): lambda a, t=t: a.astype(t) for t in ["f2", "f4", ">f8", "g", "u1", "i8", "O"]},
}


@pytest.mark.parametrize("form", ARRAY_FORMS)
def test_arrays_of_any_type_and_layout(form):
    assert fitted(ARRAY_FORMS[form](X)) == fitted(X)


@pytest.mark.parametrize("dtype", [float, int, object])
def test_masked_values_are_missing(dtype):
    mask = X < 9
    assert fitted(np.ma.array(X.astype(dtype), mask=mask)) == fitted(np.where(mask, np.nan, X))


@pytest.mark.parametrize(
    "number",
    [
        int,
        np.float16,
        np.float32,
        np.longdouble,
        np.int8,
        np.uint64,
        np.array,
        decimal.Decimal,
        fractions.Fraction,
    ],
)
def test_numbers_of_any_type(number):
    assert taught({j: number(v) for j, v in enumerate(row)} for row in X.tolist()) == fitted(X)


@pytest.mark.parametrize(
    "mapping",
    [collections.OrderedDict, collections.UserDict, collections.Counter, types.MappingProxyType],
)
def test_mappings_of_any_type(mapping):
    assert taught(mapping(dict(enumerate(row))) for row in X.tolist()) == fitted(X)


def test_numpy_names_and_words():
    rows = [{"level": x[0], "mode": "eco" if x[1] < 32 else "boost"} for x in X]
    numpy_rows = [{np.str_(k): np.array([v])[0] for k, v in x.items()} for x in rows]
    assert taught(numpy_rows) == taught(rows)


class Mode(str, enum.Enum):
    ECO = "eco"


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (np.int8(3), 3),
        (np.True_, True),
        (np.float32(0.5), 0.5),
        (np.str_("a"), "a"),
        (Mode.ECO, "eco"),
        (enum.IntEnum("Level", "LOW").LOW, 1),
        (10**30, 10**30),
        ("", ""),
        ("\udc80\0", "\udc80\0"),
    ],
    ids=ascii,
)
def test_labels_come_back_as_plain_values(given, kept):
    model = from_bytes(teach(LMHT(), [({0: 1.0}, given)] * 2).to_bytes())
    for label in model.predict_one({0: 1.0}), model.predict([[1.0]]).tolist()[0], *model.labels:
        assert (label, type(label)) == (kept, type(kept))


def test_labels_of_mixed_types_stay_apart():
    model = LMHT().fit([[0], [1], [2]] * 5, ["1", 1, 2.5] * 5)
    assert model.classes_.tolist() == [1, 2.5, "1"]
    assert model.predict([[0], [1], [2]]).tolist() == ["1", 1, 2.5]


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda y: np.array(y, object)])
def test_labels_in_any_container(form):
    names = [f"class {k}" for k in Y]
    assert fitted(X, form(names)) == taught((dict(enumerate(row)) for row in X), names)


@pytest.mark.parametrize("dtype", ["Int64", "category", object])
def test_whole_labels_stay_whole_beside_missing_ones(pd, dtype):
    model = LMHT()
    model.test_then_train(X[:3], pd.Series([4, None, 5], dtype="Int64").astype(dtype))
    assert [(label, type(label)) for label in model.labels] == [(4, int), (5, int)]


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("Int64", [3, 40, None]),
        ("Float32", [0.5, 4.0, None]),
        ("boolean", [True, False, None]),
        ("Sparse[float]", [0.5, 4.0, None]),
        ("string", ["eco", "boost", None]),
        ("category", ["eco", "boost", None]),
        (object, ["eco", 21.5, None]),
        (object, [0.5, 1.5, None]),
        (object, [None, None, None]),
    ],
)
def test_pandas_columns_of_any_type(pd, dtype, values):
    column = [values[k] for k in Y]
    frame = pd.DataFrame({"a": pd.Series(column, dtype=dtype), "b": X[:, 3]})
    assert fitted(frame) == taught({"a": a, "b": b} for a, b in zip(column, X[:, 3], strict=True))
    assert fitted(frame) == taught(row for _, row in frame.iterrows())


def test_dates_are_left_out_in_frames_and_in_dicts(pd):
    plain = pd.DataFrame({"a": X[:, 0]})
    days = pd.date_range("2024-01-01", periods=300)
    for when in days, days.tz_localize("UTC"), days.date, days.to_period("D"), days.time:
        frame, model = plain.assign(when=when), LMHT()
        for x, y in zip(frame.to_dict("records"), Y.tolist(), strict=True):
            model.learn_one(x, y)
        assert model.feature_names == ["a"]
        assert model.to_bytes() == LMHT().fit(frame, Y).to_bytes()
        assert model.to_bytes() == LMHT().fit(plain, Y).to_bytes()


def test_durations_bands_enums_and_bytes(pd):
    Mode = enum.Enum("Mode", "eco boost")
    bands, modes = pd.cut(X[:, 1], 3), [list(Mode)[y % 2] for y in Y]
    given = pd.DataFrame(
        {"wait": pd.to_timedelta(X[:, 0], "s"), "band": bands, "mode": modes, "raw": b"on"}
    )
    spelled = given.assign(
        wait=X[:, 0], band=[*map(str, bands)], mode=[mode.name for mode in modes], raw="on"
    )
    expected = LMHT().fit(spelled, Y).to_bytes()
    assert LMHT().fit(given, Y).to_bytes() == expected
    assert LMHT().fit(given.to_dict("records"), Y).to_bytes() == expected
    assert LMHT().fit(spelled.to_records(index=False), Y).to_bytes() == expected


def test_a_sparse_matrix_and_a_column_of_labels():
    sparse = pytest.importorskip("scipy.sparse")
    assert LMHT().fit(sparse.csr_array(X), Y[:, None]).to_bytes() == LMHT().fit(X, Y).to_bytes()
    with pytest.raises(InputError, match="too large to fill in: pass 335 rows at a time"):
        LMHT().predict(sparse.csr_array((100_000, 100_000)))


@pytest.mark.parametrize(
    "labels",
    [
        (b"no", b"yes"),
        (("room", 1), ("room", 2, "open")),
        (decimal.Decimal(9), decimal.Decimal(10)),
        (State.CLOSED, State.OPEN),
    ],
)
def test_labels_of_any_hashable_type_come_back_as_they_are(kind, labels, tmp_path):
    y = [labels[label] for label in Y % 2]
    model, plain = small(kind).fit(X, y), small(kind).fit(X, Y % 2)
    for each in model, pickle.loads(pickle.dumps(model)):
        assert each.classes_.tolist() == list(labels)
        assert each.predict(X).tolist() == [labels[label] for label in plain.predict(X)]
        assert (each.predict_proba(X) == plain.predict_proba(X)).all()
        each.learn_one(dict(enumerate(X[0])), y[0])
        assert len(each.labels) == 2
    with pytest.raises(InputError, match="pickle this model"):
        model.save(tmp_path / "model.eht")
    assert not list(tmp_path.iterdir())


def test_score():
    model = LMHT().fit(X, Y)
    right = model.predict(X) == Y
    assert model.score(X, Y) == right.mean()
    assert model.score(X, Y, sample_weight=right) == 1
    assert model.score(X, Y + 9) == 0


def test_weights_in_the_place_of_classes_are_refused():
    assert LMHT().partial_fit(X, Y, [0, 1]).rows_learned == 300
    with pytest.raises(InputError, match="weights go in sample_weight="):
        LMHT().partial_fit(X, Y, np.ones(300))


def test_a_frame_and_an_array_are_not_mistaken_for_each_other(pd):
    frame = pd.DataFrame(X, columns=list("abcd"))
    for first, second in (frame, X), (X, frame):
        with pytest.raises(InputError, match="go by name and an array's by position"):
            LMHT().fit(first, Y).predict(second)


def test_codes_in_a_frame_are_categories_by_type_name_or_position(pd):
    frame = pd.DataFrame({"noise": X[:, 3], "room": np.array([51, -1, 1243])[Y]})
    by_type = small("lmht").fit(frame.astype({"room": "category"}), Y)
    assert "equals" in by_type.nodes()[0]
    assert by_type.predict_one({"room": -1}) == 1
    for nominal in ["room"], [1]:
        assert small("lmht", nominal=nominal).fit(frame, Y).nodes() == by_type.nodes()


def test_a_nominal_may_hold_both_codes_and_words():
    column = [["eco", 3, None][k] for k in Y]
    rows = [[value, noise] for value, noise in zip(column, X[:, 3].tolist(), strict=True)]
    assert fitted(rows, nominal=[0]) == taught((dict(enumerate(row)) for row in rows), nominal=[0])


def test_a_name_with_numbers_and_words_is_two_features():
    model = teach(
        LMHT(), [({"t": 20.0}, "ok"), ({"t": 90.0}, "hot"), ({"t": "error"}, "broken")] * 99
    )
    assert [model.predict_one({"t": t}) for t in (20.0, 90.0, "error")] == ["ok", "hot", "broken"]


def test_words_that_come_in_turn_all_become_categories():
    rows = [({"device": f"pump {i % 150}"}, i % 2) for i in range(3000)]
    assert accuracy(teach(LMHT(), rows), rows[:150]) == 1


def test_a_table_may_change_its_words_between_calls():
    model, labels = LMHT(), Labels(np.array([0, 1], np.int32), ["first", "second"])
    values, words = np.array([[0.0], [1.0]]), ["a", "b"]
    model.run(Table(values, ["w"], {0: words}), labels)
    for changed, expected in (["b", "a"], [1, 0]), (["b"], [1, 0]), (["b", "b", "a"], [1, 1]):
        words[:] = changed
        assert model.run(Table(values, ["w"], {0: words})).codes.tolist() == expected


def test_tuples_name_features(pd):
    columns = pd.MultiIndex.from_product([["pump", "fan"], ["rms", 2]])
    data = fitted(pd.DataFrame(X, columns=columns))
    assert data == taught(dict(zip(columns, row, strict=True)) for row in X)
    assert set(from_bytes(data).feature_names) == set(columns)


@pytest.mark.parametrize("form", [tuple, set, iter, np.array, lambda at: (i for i in at[::-1])])
def test_nominal_takes_any_collection(form):
    model = small("lmht", nominal=form([0, 3]))
    assert model.fit(X, Y).fit(X, Y).to_bytes() == fitted(X, nominal=[0, 3])


@pytest.mark.parametrize("nominal", [[4], [-1], ["mode"]])
def test_a_nominal_that_an_array_cannot_have_is_refused(nominal):
    with pytest.raises(InputError, match="numbered 0 to 3"):
        fitted(X, nominal=nominal)


@pytest.mark.parametrize("scale", [1e-36, 1e-20, 1e20, 1e140])
def test_huge_and_tiny_values(kind, scale):
    model = teach(small(kind), step(1000, 0, lambda _, x: {"x": x * scale}))
    assert [model.predict_one({"x": x * scale}) for x in (0.2, 0.8)] == ["lo", "hi"]


@pytest.mark.parametrize(
    "value",
    [1.7e308, -1.7e308, 5e-324, 10**400, 2**63, "\udc80", "w" * 100_000],
    ids=lambda v: ascii(v)[:9],
)
def test_a_wild_value_costs_only_its_row(kind, value):
    model = teach(small(kind), step(500))
    model.learn_one({"x": value}, "hi")
    assert math.fsum(model.predict_proba_one({"x": value}).values()) == pytest.approx(1)
    model = teach(from_bytes(model.to_bytes()), step(500))
    assert [model.predict_one({"x": x}) for x in (0.2, 0.8)] == ["lo", "hi"]


def test_no_rows_and_no_features(kind):
    model = small(kind).fit(X[:0], Y[:0])
    assert model.to_bytes() == small(kind).to_bytes()
    assert teach(model, [({}, 1)] * 300).predict_one({}) == 1
    model.partial_fit(X, Y)
    assert (model.predict(X[:0]).shape, model.predict_proba(X[:0]).shape) == ((0,), (0, 3))


@pytest.mark.parametrize(
    "arguments",
    [
        {"max_bytes": "1M"},
        {"max_bytes": -1},
        {"max_bytes": 10**400},
        {"max_bytes": True},
        {"max_bytes": 1e6 + 0.5},
        {"nominal": "mode"},
        {"nominal": 3},
        {"nominal": [True, False]},
        {"delta": 0},
        {"tau": math.nan},
        {"grace_period": None},
        {"depth": 3},
    ],
    ids=lambda arguments: repr(arguments)[:24],
)
def test_a_wrong_argument_is_named(kind, arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        create(kind, **arguments)


def test_an_unknown_type_names_the_choices():
    with pytest.raises(InputError, match=", ".join(MODEL_TYPES)):
        create("xgboost")


def test_arguments_from_numpy_are_saved():
    model = LMHT(max_bytes=np.int64(1 << 20), tau=np.float32(0.5), delta=fractions.Fraction(1, 4))
    assert model.to_bytes() == LMHT(max_bytes=1 << 20, tau=0.5, delta=0.25).to_bytes()


def test_a_subclass_with_its_own_constructor_saves_its_arguments():
    class Eager(LMHT):
        def __init__(self):
            super().__init__(grace_period=20)

    assert (
        teach(Eager(), rough(99)).to_bytes() == teach(LMHT(grace_period=20), rough(99)).to_bytes()
    )


def test_the_row_verbs_take_keywords():
    model = LMHT()
    model.learn_one(y="a", w=np.float32(2), x={"x": 1})
    assert model.nodes()[0]["weights"] == [["a", 2]]
    for arguments, keywords in ((), {}), (({},), {}), (({}, 1, 1, 1), {}), (({}, 1), {"weight": 1}):
        with pytest.raises(TypeError, match="argument"):
            model.learn_one(*arguments, **keywords)
