"""What every model can do. River's verbs on dicts come from the C base class, RowPath."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from edge_ht._core import address_of, ffi, lib
from edge_ht._rows import RowPath
from edge_ht.errors import InputError, ModelFileError
from edge_ht.models import arguments, storage
from edge_ht.models.batch import Batch, single_row, typed_buffer
from edge_ht.models.engine import Engine
from edge_ht.models.names import Name, is_missing, sort_key
from edge_ht.models.table import Labels, Outcome, Table

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from edge_ht.models.inspection import Explanation

Self = TypeVar("Self", bound="Model")

# What RowPath asks _one() to return.
_NOTHING, _LABEL, _PROBABILITIES, _ANSWER = range(4)


class Model(RowPath):
    """A classifier that learns from a stream, with no schema, in at most `max_bytes`.

    A subclass stores its keyword-only arguments under their own names, calls `_start()`, and
    turns them into the core's settings in `_settings()`.
    """

    kind: ClassVar[str]
    predictors: ClassVar[tuple[str, ...]] = ("class counts", "naive Bayes")
    max_bytes: int
    nominal: Iterable[Name] | None

    def _settings(self) -> dict[str, Any]:
        return {"max_bytes": arguments.whole("max_bytes", self.max_bytes, 1, 1 << 40)}

    def _start(self, stored: tuple[Mapping[str, Any], memoryview] | None = None) -> None:
        """Begin from the arguments as they now stand: blank, or with a stored state."""
        nominal = sorted(set(arguments.names("nominal", self.nominal)), key=sort_key)
        engine = Engine(self._settings(), nominal, stored)
        in_force = {name: _storable(getattr(self, name)) for name in self.argument_names()}
        vars(self).setdefault("_lock", threading.RLock())
        self._use(engine, {**in_force, "nominal": nominal or None})

    def _use(self, engine: Engine, in_force: dict[str, Any]) -> None:
        names = engine.names
        core = address_of(engine.core)
        self._attach(core, names.numbers, names.nominals, names.coded, names.classes, names.labels)
        self._engine, self._in_force = engine, in_force

    @contextmanager
    def _exclusive(self) -> Iterator[Engine]:
        """Keep other threads out, RowPath's calls too, while the GIL is released."""
        with vars(self)["_lock"]:
            self._busy += 1
            try:
                yield self._engine
            finally:
                self._busy -= 1

    def _run_batch(self, batch: Batch, answers: Any) -> None:
        try:
            self._engine.run(batch, answers)
        finally:
            if batch.labels:
                self._use(self._engine, self._in_force)

    # Single rows that RowPath passes on.

    def _one(self, x: Any, y: Any, weight: Any, learn: bool, wanted: int) -> Any:
        with self._exclusive() as engine:
            batch = single_row(engine.names, x)
            if learn and not (wanted and is_missing(y)):
                weights = ffi.new(
                    "double *", 1 if weight is True else arguments.number("w", weight, 0, 1e12)
                )
                batch.teach(engine.names, ffi.new("int32_t *"), [y], weights)
            labels = list(engine.names.labels)
            code, unfamiliar = ffi.new("int32_t *", -1), ffi.new("float *", -1)
            probabilities = ffi.new("float[]", lib.EHT_MAX_CLASSES)
            answers = ffi.new(
                "eht_answers *", [code, probabilities, len(probabilities), unfamiliar]
            )
            self._run_batch(batch, answers if wanted else ffi.NULL)
        label = labels[code[0]] if code[0] >= 0 else None
        by_label = dict(zip(labels, probabilities, strict=False))
        answer = label, by_label, unfamiliar[0] if unfamiliar[0] >= 0 else None
        return (None, label, by_label, answer)[wanted]

    def _name_categories(self, x: Mapping[Any, Any]) -> None:
        with self._exclusive() as engine:
            engine.name_categories(value for value in x.values() if isinstance(value, str))

    def explain_one(self, x: Mapping[Any, Any]) -> Explanation:
        """Say why a row gets its label: the path, the predictors and the weightiest features."""
        from edge_ht.models import inspection

        with self._exclusive() as engine:
            return inspection.explain(engine, x, self.answer_one(x), self.predictors)

    # Rows in bulk.

    def run(
        self,
        table: Table,
        labels: Labels | None = None,
        weights: Any = None,
        *,
        predict: bool = True,
        proba: bool = False,
        delay: int = 0,
        answered: int = 0,
        flush: bool = True,
    ) -> Outcome:
        """Answer each row and learn those with a label, in one call to the core.

        Row i is learned after row i + delay is answered. To carry a delay from one block of a
        stream to the next, pass flush=False, which leaves the last `delay` rows unlearned, and
        begin the next block with them, as its `answered` rows. With `proba`, the outcome also
        has probabilities and, where the model gives them, unfamiliar scores.
        """
        n_rows = len(table.values)
        values = typed_buffer("the table", table.values, "double", (n_rows, len(table.names)))
        delay = min(arguments.whole("delay", delay, 0, 1 << 62), n_rows)
        answered = arguments.whole("answered", answered, 0, n_rows)
        n_answers = n_rows - answered if predict else 0
        with self._exclusive() as engine:
            batch = Batch(engine.bind(table), values, n_rows)
            batch.rows.delay, batch.rows.answered = delay, answered
            batch.rows.held_back = 0 if flush else delay
            if labels is not None:
                if len(labels.codes) != n_rows:
                    raise InputError(f"X has {n_rows} rows, but y has {len(labels.codes)} labels")
                codes = typed_buffer("the labels' codes", labels.codes, "int32_t", (n_rows,))
                if weights is not None:
                    weights = typed_buffer("sample_weight", weights, "double", (n_rows,))
                batch.teach(engine.names, codes, labels.names, weights or ffi.NULL)
            stride = min(len({*engine.names.labels, *batch.labels}), lib.EHT_MAX_CLASSES)
            outcome = Outcome(
                _zeros("i", n_answers),
                _zeros("f", n_answers * stride) if proba else None,
                _zeros("f", n_answers) if proba and hasattr(self, "unfamiliar") else None,
                stride,
            )
            answers = ffi.new("eht_answers *", {"stride": stride})
            answers.classes = ffi.from_buffer("int32_t[]", outcome.codes)
            for name in ("probabilities", "unfamiliar"):
                if (floats := getattr(outcome, name)) is not None:
                    setattr(answers, name, ffi.from_buffer("float[]", floats))
            self._run_batch(batch, answers if predict else ffi.NULL)
        return outcome

    def _run_arrays(
        self, X: Any, y: Any = None, weights: Any = None, **how: Any
    ) -> tuple[Outcome, list[Name]]:
        """Return the outcome, with the labels that its codes index."""
        from edge_ht.models import arrays

        with self._exclusive() as engine:
            names = engine.names
            table = arrays.as_table(X, names.declared)
            labels = None if y is None else arrays.as_labels(y)
            if labels is not None and not how.get("predict", True) and (labels.codes < 0).any():
                raise InputError(f"y has no label for row {int(labels.codes.argmin())}")
            width = 0 if arrays.is_frame(X) else table.names[-1] + 1
            taught = self.feature_names
            if width and names.width() not in (0, width):
                raise InputError(
                    f"X has {width} features, but {type(self).__name__} is expecting "
                    f"{names.width()} features as input"
                )
            if taught and (width or y is None) and set(taught).isdisjoint(table.names):
                raise InputError(
                    f"X has none of the features that the model was taught, such as {taught[0]!r}; "
                    "a data frame's columns go by name and an array's by position"
                )
            if weights is not None:
                weights = arrays.as_weights(weights, len(table.values))
            outcome = self.run(table, labels, weights, **how)
            if labels is not None and len(labels.codes):
                names.array_width = max(names.array_width, width)
            return outcome, list(names.labels)

    def partial_fit(
        self: Self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn rows in order. `classes` is not needed, as a class may first appear at any time."""
        self._run_arrays(X, _required(y), sample_weight, predict=False)
        return self

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, then learn rows in order."""
        with self._exclusive() as engine:
            in_force = self._in_force
            try:
                self._start()
                self._run_arrays(X, _required(y), sample_weight, predict=False)
            except BaseException:
                self._use(engine, in_force)
                raise
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest label; before the first label, a fully masked array."""
        from edge_ht.models.arrays import predicted_labels

        outcome, labels = self._run_arrays(X)
        predicted = predicted_labels(outcome, labels)
        return predicted.data if labels else predicted  # type: ignore[no-any-return]

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return a probability for each row and each of `classes_`."""
        from edge_ht.models.arrays import sorted_probabilities

        return sorted_probabilities(*self._run_arrays(X, proba=True))

    def test_then_train(
        self, X: Any, y: Any, sample_weight: Any = None, *, delay: int = 0, proba: bool = False
    ) -> Any:
        """Predict each row, and learn it `delay` rows later, or when the call ends.

        Returns the labels, masked before the first is learned, and with `proba` their
        probabilities too. A row whose label is None, NaN or masked is only predicted.
        """
        from edge_ht.models.arrays import predicted_labels, sorted_probabilities

        outcome, labels = self._run_arrays(X, _required(y), sample_weight, delay=delay, proba=proba)
        predicted = predicted_labels(outcome, labels)
        return (predicted, sorted_probabilities(outcome, labels)) if proba else predicted

    # What the model holds.

    def _summary(self) -> Any:
        with self._exclusive() as engine:
            return engine.summary()

    @property
    def nbytes(self) -> int:
        """Bytes that the core holds between calls, with the allocator's overhead."""
        return int(self._summary().bytes)

    @property
    def rows_learned(self) -> int:
        return int(self._summary().rows_learned)

    @property
    def labels(self) -> list[Any]:
        """The labels in the order first taught."""
        with self._exclusive() as engine:
            return list(engine.names.labels)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted: the order of predict_proba's columns."""
        from edge_ht.models.arrays import label_array

        return label_array(sorted(self.labels, key=sort_key))

    @property
    def feature_names(self) -> list[Any]:
        with self._exclusive() as engine:
            return list({**engine.names.numbers, **engine.names.nominals})

    def nodes(self, tree: int = 0) -> list[dict[str, Any]]:
        """List a tree's nodes in preorder, in the user's own names and units."""
        from edge_ht.models import inspection

        with self._exclusive() as engine:
            index = arguments.whole("tree", tree, 0, engine.summary().n_trees - 1)
            return inspection.list_nodes(engine, index)

    @property
    def n_nodes(self) -> int:
        with self._exclusive() as engine:
            trees = range(engine.summary().n_trees)
            return sum(lib.eht_count_nodes(engine.core, index) for index in trees)

    # Arguments and storage.

    @classmethod
    def argument_names(cls) -> list[str]:
        return list(cls.__init__.__kwdefaults__ or ())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.argument_names()}

    def __repr__(self) -> str:
        defaults = type(self).__init__.__kwdefaults__ or {}
        given = (f"{k}={v!r}" for k, v in self._in_force.items() if v != defaults[k])
        return f"{type(self).__name__}({', '.join(given)})"

    def to_bytes(self) -> bytes:
        """Return the model file's contents. Equal models give equal bytes."""
        with self._exclusive() as engine:
            meta = {"type": self.kind, "arguments": self._in_force, "names": engine.names.to_json()}
            return storage.pack(meta, engine.core_bytes())

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.write_atomically(path, self.to_bytes())

    def _restore(self, meta: Mapping[str, Any], core: memoryview) -> None:
        try:
            defaults = type(self).__init__.__kwdefaults__ or {}
            vars(self).update(
                {name: meta["arguments"].get(name, defaults[name]) for name in defaults}
            )
            self._start((meta["names"], core))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, ModelFileError):
                raise
            raise ModelFileError(f"the model is damaged: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in vars(self).items() if k not in ("_engine", "_lock", "_in_force")}
        return {**state, "_stored": self.to_bytes()} if "_engine" in vars(self) else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_stored" in state:
            self._restore(*storage.unpack(state["_stored"]))
        vars(self).update({k: v for k, v in state.items() if k != "_stored"})


def _blank(model_class: type[Self]) -> Self:
    return model_class.__new__(model_class)


def _zeros(code: Literal["i", "f"], count: int) -> memoryview[Any]:
    return memoryview(bytearray(4 * count)).cast(code)


def _storable(value: Any) -> Any:
    """NumPy's scalars and arrays, as a grid search passes them, become Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _required(y: Any) -> Any:
    if y is None:
        raise InputError("learning requires y to be passed, but the target y is None")
    return y
