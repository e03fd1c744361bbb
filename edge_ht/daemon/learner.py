"""A model with its place in the store: a checkpoint, and the lessons taught since."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from edge_ht import models
from edge_ht.daemon.config import DAY, Config, ConfigError, DaemonLimits
from edge_ht.daemon.database import StoreError
from edge_ht.daemon.newcomers import Newcomers, would_crowd
from edge_ht.daemon.records import AUTOMATIC, Checkpoint, Edit, Lesson, seal
from edge_ht.daemon.store import Store, digest_of
from edge_ht.errors import EdgeHTError, InputError, LimitError
from edge_ht.models import Model
from edge_ht.payloads import Rejected, Row
from edge_ht.values import Spellings, class_key

logger = logging.getLogger(__name__)


class DamagedModelError(StoreError):
    pass


def blank_model(table: dict[str, Any], default_kind: str | None) -> Model:
    """What a [model] table describes."""
    arguments = dict(table)
    return models.create(arguments.pop("type", default_kind or models.DEFAULT_TYPE), **arguments)


def starting_model(config: Config, stored_kind: str | None = None) -> Model:
    """What a key knows before its first lesson."""
    try:
        if not config.fleet.start_from:
            return blank_model(config.model, stored_kind)
        model = models.load(config.directory / config.fleet.start_from)
        check_kind(model.kind, config.model, "[fleet] start_from")
    except (EdgeHTError, OSError) as error:
        table = "fleet.start_from" if config.fleet.start_from else "model"
        raise ConfigError(f"{config.path}: {table}: {error}") from None
    return model


def check_kind(kind: str, table: dict[str, Any], what: str) -> None:
    if table.get("type", kind) != kind:
        raise InputError(f'{what} is of type "{kind}", but [model] type is "{table["type"]}"')


def copy_of(model: Model) -> Model:
    return models.from_bytes(model.to_bytes())


def drop_lessons(store: Store, key: str, after: int = 0) -> Edit:
    return Edit("drop", store.last_row, after, key or None)


def edits_of(checkpoint: Checkpoint | None) -> list[Edit]:
    return msgspec.json.decode(checkpoint.edits, type=list[Edit]) if checkpoint else []


def edited_lessons(store: Store, key: str, edits: Sequence[Edit]) -> Iterator[tuple[str, Lesson]]:
    for number, row_key, lesson in store.lessons(key):
        if all(edit.apply(number, row_key, lesson) for edit in edits):
            yield row_key, lesson


def read_checkpoint(store: Store, checkpoint: Checkpoint) -> Model | None:
    """None for a damaged one."""
    data = store.model_bytes(checkpoint.digest)
    intact = isinstance(data, bytes) and digest_of(data) == checkpoint.digest
    return models.from_bytes(data) if intact else None


def _answerer(model: Model) -> Callable[[Row], tuple[Any, dict[Any, float], float | None]]:
    """It respells a row's categories as the model knows them, in place, for teaching too."""
    spellings = [(name, Spellings(words).of) for name, words in model.words.items()]
    answer_one = model.answer_one

    def answer(x: Row) -> tuple[Any, dict[Any, float], float | None]:
        for name, spelling_of in spellings:
            if type(word := x.get(name)) is str:
                x[name] = spelling_of(word)
        return answer_one(x)

    return answer if spellings else answer_one


class Learner:
    """Until its first lesson it answers from `model` without owning it, so many keys share one."""

    def __init__(self, store: Store, key: str, model: Model, limits: DaemonLimits) -> None:
        self._store = store
        self._limits = limits
        self.key = key
        self.head: Checkpoint | None = None
        self.rows_behind = self.bytes_behind = 0
        """The lessons that the newest checkpoint lacks."""
        self.version: str | None = None
        """Set while the model equals one that was published or followed."""
        self._newcomers: Newcomers | None = None
        self._use(model)

    def _use(self, model: Model) -> None:
        self.model = model
        self._note_words()
        self.fields = set(model.feature_names)
        self._classes = set(model.labels)
        self._nbytes: int | None = None

    def _note_words(self) -> None:
        self._n_categories = self.model.n_categories
        self.answer = _answerer(self.model)

    @property
    def nbytes(self) -> int:
        if self._nbytes is None:
            self._nbytes = self.model.nbytes
        return self._nbytes if self.head else 0

    def restore(self) -> list[Checkpoint]:
        """Load the newest good checkpoint and replay the journal. Returns the damaged ones."""
        checkpoints = self._store.checkpoints(self.key)
        damaged: list[Checkpoint] = []
        for checkpoint in reversed(checkpoints):
            if checkpoint.base != checkpoints[-1].base:
                break
            if (model := read_checkpoint(self._store, checkpoint)) is not None:
                for _, _, lesson in self._store.lessons(self.key, checkpoint.last_row):
                    model.learn_one(lesson.x, lesson.label)
                    self.rows_behind += 1
                    self.bytes_behind += 20 * len(lesson.x)
                self.head = checkpoint
                self._use(model)
                return damaged
            damaged.append(checkpoint)
        if damaged:
            raise DamagedModelError(
                f"every checkpoint of {self.title} in {self._store.directory} is damaged. "
                "`edge-ht relearn` rebuilds it from its labelled rows; `import` and `reset` "
                "replace it"
            )
        return []

    def recover(self, damaged: list[Checkpoint]) -> None:
        """Keep the damaged checkpoints aside, say what happened, and store a good one."""
        assert self.head
        paths: list[Path] = []
        for checkpoint in damaged:
            paths.append(self._store.directory / f"damaged-checkpoint-{checkpoint.id}.eht")
            try:
                paths[-1].write_bytes(self._store.model_bytes(checkpoint.digest))
            except (OSError, TypeError) as error:
                logger.error("cannot keep %s: %s", paths.pop(), error)
        missing = damaged[0].rows_learned - self.model.rows_learned
        notice = (
            f"the newest checkpoint of {self.title} is damaged; resumed from checkpoint "
            f"{self.head.id} and {self.rows_behind} journalled rows, "
            + (f"which leaves at least {missing} rows out" if missing > 0 else "with nothing lost")
            + "".join(f"; kept {path.name}" for path in paths)
        )
        logger.error("%s", notice)
        self._store.ledger.notice = notice
        self.checkpoint()

    @property
    def title(self) -> str:
        return f"the model of key {self.key!r}" if self.key else "the model"

    def spelling(self, label: str) -> str:
        """The label as its class was first taught."""
        if label in self._classes:
            return label
        key = class_key(label)
        return next((known for known in self.model.labels if class_key(known) == key), label)

    def teach(self, key: str, x: Row, label: str, moment: float, wall: float) -> None:
        is_news = label not in self._classes or not self.fields.issuperset(x)
        if is_news:
            new_fields = {name for name in x.keys() - self.fields if x[name] is not None}
            if new_fields and len(self.fields) + len(new_fields) > self._limits.max_model_fields:
                raise Rejected("too many fields")
            if label not in self._classes and len(self._classes) >= self._limits.max_classes:
                raise Rejected("too many classes")
            if new_fields and would_crowd(self.model, len(self.fields), len(new_fields)):
                self._newcomers = self._newcomers or Newcomers()
                new_fields = self._newcomers.admit(new_fields)
                x = {name: x[name] for name in x if name in self.fields or name in new_fields}
                self._store.ledger.counters.trimmed += 1
        sealed = seal(Lesson(label, x, moment, wall))
        if self.head is None:
            # Earlier lessons with this key, if any, taught a model that was arranged otherwise.
            self.begin(copy_of(self.model), "start", [drop_lessons(self._store, self.key)])
        try:
            self.model.learn_one(x, label)
        except LimitError:
            raise Rejected("model is full") from None
        self._store.add_lesson(key, sealed)
        self.rows_behind += 1
        self.bytes_behind += len(sealed)
        self.version = self._nbytes = None
        if self.model.n_categories != self._n_categories:
            self._note_words()
        if is_news:
            self.fields |= new_fields
            self._classes.add(label)

    def begin(self, model: Model, reason: str, edits: Sequence[Edit]) -> None:
        """Start a new line of learning from `model`."""
        self._use(model)
        self.version = None
        self._save(reason, None, msgspec.json.encode(edits))

    def follow(self, model: Model) -> None:
        """Replace the model by another daemon's. The store keeps the one before as a fallback."""
        self._use(model)
        self._save(AUTOMATIC, 0, b"[]")

    def checkpoint(self, reason: str = AUTOMATIC) -> None:
        if self.head:
            self._save(reason, self.head.base, self.head.edits)

    def _save(self, reason: str, base: int | None, edits: bytes) -> None:
        store, data = self._store, self.model.to_bytes()
        number = store.next_checkpoint_id()
        self.head = Checkpoint(
            id=number,
            key=self.key,
            base=number if base is None else base,
            last_row=store.last_row,
            rows_learned=self.model.rows_learned,
            kind=self.model.kind,
            digest=digest_of(data),
            reason=reason,
            wall=time.time(),
            day=int(store.ledger.now // DAY),
            edits=edits,
        )
        store.add_checkpoint(self.head, data)
        self.rows_behind = self.bytes_behind = 0


def version_of(digest: str, rows_learned: int) -> str:
    return f"{rows_learned}-{digest[:8]}"
