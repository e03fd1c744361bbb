"""What every model can do. River's verbs on dicts come from the C base class, RowPath."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from edge_ht._core import address_of, lib
from edge_ht._rows import RowPath
from edge_ht.atomic import open_atomically
from edge_ht.errors import InputError, InputTypeError, ModelFileError
from edge_ht.models import arguments, storage
from edge_ht.models.engine import Engine
from edge_ht.models.names import Name, is_missing, sort_key, sorted_labels
from edge_ht.models.table import Labels, Outcome, Table

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from edge_ht.models.inspection import Explanation

Self = TypeVar("Self", bound="Model")


class Model(RowPath):
    """A classifier that learns from a stream, with no schema, in at most `max_bytes`.

    A subclass stores its keyword-only arguments under their own names, calls `_start()`, and
    turns them into the core's settings in `_settings()`.
    """

    kind: ClassVar[str]
    predictors: ClassVar[tuple[str, ...]] = ("class counts", "naive Bayes")
    machine_arguments: ClassVar[tuple[str, ...]] = ()  # change no result, and stay out of files
    max_bytes: int
    nominal: Iterable[Name] | None

    @functools.cached_property
    def _lock(self) -> threading.RLock:
        lock: threading.RLock = vars(self).setdefault("_lock", threading.RLock())  # atomic
        return lock

    def _settings(self) -> dict[str, Any]:
        return {"max_bytes": arguments.whole("max_bytes", self.max_bytes, 1, 1 << 40)}

    def _start(self) -> None:
        self._use(self._new_engine())

    def _new_engine(self, stored: tuple[Mapping[str, Any], memoryview] | None = None) -> Engine:
        """Begin from the arguments as they now stand: blank, or with a stored state."""
        for name in self._defaults():
            if isinstance(value := getattr(self, name), Iterator):
                setattr(self, name, list(value))
        nominal = sorted(set(arguments.names("nominal", self.nominal)), key=sort_key)
        settings = self._settings()
        in_force = {name: arguments.storable(getattr(self, name)) for name in self._defaults()}
        return Engine(settings, {**in_force, "nominal": nominal or None}, stored)

    def _use(self, engine: Engine) -> None:
        self._attach(address_of(engine.core), *engine.names.shared())
        self._engine = engine

    @contextmanager
    def _exclusive(self) -> Iterator[Engine]:
        """Keep other threads out, RowPath's calls too, while the GIL is released."""
        with self._lock:
            self._busy += 1
            try:
                yield self._engine
            finally:
                self._busy -= 1

    def _one(self, wanted: int, x: Any, lesson: tuple[Any, Any] | None = None) -> Any:
        """Take a row that RowPath passes on. `lesson` is a label and its weight."""
        if lesson and wanted and is_missing(lesson[0]):
            lesson = None
        with self._exclusive() as engine:
            answer = engine.run_one(x, lesson, hasattr(self, "unfamiliar"))
        return (None, answer[0], answer[1], answer)[wanted]

    def explain_one(self, x: Mapping[Any, Any]) -> Explanation:
        """Say why a row gets its label: the path, the predictors and the weightiest features."""
        from edge_ht.models import inspection

        with self._exclusive() as engine:
            return inspection.explain(engine, x, self.answer_one(x), self.predictors)

    # Rows in bulk.

    def _for_bulk(self, engine: Engine) -> Engine:
        """Make ready for a call with many rows."""
        return engine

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
        with self._exclusive() as engine:
            return self._for_bulk(engine).run_table(
                table,
                labels,
                weights,
                predict=predict,
                proba=proba,
                unfamiliar=proba and hasattr(self, "unfamiliar"),
                delay=delay,
                answered=answered,
                flush=flush,
            )

    def partial_fit(
        self: Self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn rows in order. `classes` is not needed, as a class may first appear at any time."""
        from edge_ht.models import arrays

        arrays.as_classes(classes)
        with self._exclusive() as engine:
            arrays.teach(self._for_bulk(engine), X, y, sample_weight)
        return self

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, then learn rows in order."""
        from edge_ht.models import arrays

        engine = self._new_engine()
        arrays.teach(self._for_bulk(engine), X, y, sample_weight)
        with self._lock:
            self._use(engine)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest label; before the first label, a fully masked array."""
        from edge_ht.models import arrays

        with self._exclusive() as engine:
            labels = engine.names.labels
            outcome = arrays.answer(self._for_bulk(engine), X)
            return arrays.predicted_labels(outcome, labels, masked=not labels)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return a probability for each row and each of `classes_`."""
        from edge_ht.models import arrays

        with self._exclusive() as engine:
            outcome = arrays.answer(self._for_bulk(engine), X, proba=True)
            return arrays.sorted_probabilities(outcome, engine.names.labels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows that are predicted rightly. Nothing is learned."""
        from edge_ht.models import arrays

        with self._exclusive() as engine:
            outcome = arrays.answer(self._for_bulk(engine), X)
            return arrays.accuracy(outcome, engine.names, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        """scikit-learn's tools ask for these, so this is where to tell their users."""
        raise InputError(f"scikit-learn's tools need edge_ht.sklearn.{type(self).__name__}")

    def test_then_train(
        self, X: Any, y: Any, sample_weight: Any = None, *, delay: int = 0, proba: bool = False
    ) -> Any:
        """Predict each row, and learn it `delay` rows later, or when the call ends.

        Returns the labels, masked before the first is learned, and with `proba` their
        probabilities too. A row whose label is None, NaN or masked is only predicted.
        """
        from edge_ht.models import arrays

        with self._exclusive() as engine:
            outcome = arrays.teach(
                self._for_bulk(engine), X, y, sample_weight, True, delay=delay, proba=proba
            )
            labels = list(engine.names.labels)
        predicted = arrays.predicted_labels(outcome, labels, masked=True)
        return (predicted, arrays.sorted_probabilities(outcome, labels)) if proba else predicted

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
        from edge_ht.models import arrays

        return arrays.label_array(sorted_labels(self.labels))

    @property
    def feature_names(self) -> list[Any]:
        with self._exclusive() as engine:
            return list({**engine.names.numbers, **engine.names.nominals})

    @property
    def text_features(self) -> list[Any]:
        """The features that have been taught words, and no numbers."""
        with self._exclusive() as engine:
            names = engine.names
            return [n for n in names.nominals if n not in names.numbers and n not in names.coded]

    @property
    def words(self) -> dict[Any, list[str]]:
        """Each feature's categories, in the order learned. Long ones are cut to 80 characters."""
        with self._exclusive() as engine:
            return engine.names.words_by_feature(engine.core)

    @property
    def n_categories(self) -> int:
        """Over all features. It only grows, and is cheap enough to ask after every row."""
        return len(self._engine.names.words)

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
    def _defaults(cls) -> dict[str, Any]:
        """Those of the model type, whatever __init__ a user's subclass has."""
        model_type = next(base for base in cls.__mro__ if "kind" in vars(base))
        return model_type.__init__.__kwdefaults__ or {}  # type: ignore[misc]

    @classmethod
    def argument_names(cls) -> list[str]:
        return list(cls._defaults())

    @classmethod
    def known_arguments(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Return them, or raise an error that lists those there are."""
        valid = cls.argument_names()
        for name in given:
            if name not in valid:
                raise InputTypeError(
                    f"{cls.kind} has no argument {name!r}; it takes {', '.join(valid)}"
                )
        return given

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.argument_names()}

    def __repr__(self) -> str:
        defaults = self._defaults()
        given = (f"{k}={v!r}" for k, v in self._engine.arguments.items() if v != defaults[k])
        return f"{type(self).__name__}({', '.join(given)})"

    def to_bytes(self) -> bytes:
        """Return the model file's contents. Equal models give equal bytes."""
        with self._exclusive() as engine:
            for label in engine.names.labels:
                if not isinstance(label, str | int | float):
                    raise InputTypeError(
                        f"a model file holds labels of str, int, float or bool, not {label!r}; "
                        "pickle this model, or teach it the labels as text"
                    )
            return self._packed(engine)

    def _packed(self, engine: Engine, **replaced: Any) -> bytes:
        kept = {k: v for k, v in engine.arguments.items() if k not in self.machine_arguments}
        meta = {"type": self.kind, "arguments": kept, "names": engine.names.to_json() | replaced}
        return storage.pack(meta, engine.core_bytes())

    def save(self, path: str | os.PathLike[str]) -> None:
        with open_atomically(path, "wb") as file:
            file.write(self.to_bytes())

    def _restore(self, meta: Mapping[str, Any], core: memoryview) -> None:
        try:
            if unknown := sorted(meta["arguments"].keys() - self._defaults().keys()):
                raise ModelFileError(f"the model's argument {unknown[0]!r} needs a newer edge_ht")
            vars(self).update(self._defaults(), **meta["arguments"])
            self._use(self._new_engine((meta["names"], core)))
        except ModelFileError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelFileError(f"the model is damaged: {error}") from None

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in vars(self).items() if k not in ("_engine", "_lock")}
        if "_engine" in vars(self):
            with self._exclusive() as engine:
                labels = list(engine.names.labels)  # kept apart, as they may be of any type
                state["_stored"] = self._packed(engine, labels=list(range(len(labels)))), labels
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_stored" in state:
            data, labels = state["_stored"]
            self._restore(*storage.unpack(data))
            self._engine.names.relabel(labels)
        vars(self).update({k: v for k, v in state.items() if k != "_stored"})

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self),), self.__getstate__()


def _blank(model_class: type[Self]) -> Self:
    return model_class.__new__(model_class)
