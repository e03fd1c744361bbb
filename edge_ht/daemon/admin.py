"""The commands that change what was learned. Each keeps the model that it replaces."""

import contextlib
import time
from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from edge_ht import models
from edge_ht.daemon import control
from edge_ht.daemon.config import Config
from edge_ht.daemon.engine import Engine
from edge_ht.daemon.intake import NO_KEY
from edge_ht.daemon.learner import (
    DamagedModelError,
    Learner,
    blank_model,
    check_kind,
    copy_of,
    drop_lessons,
    edited_lessons,
    edits_of,
    read_checkpoint,
)
from edge_ht.daemon.records import Checkpoint, Edit
from edge_ht.daemon.store import digest_of
from edge_ht.errors import InputError, LimitError
from edge_ht.models import Model

Change = control.Import | control.Reset | control.Rollback | control.Relearn | control.LabelSpan
_Plan = Iterator[tuple[str, Model, list[Edit]]]
"""Each model's key, its replacement, and the corrections to its lessons."""


def model_key(config: Config, key: str | None) -> str:
    """The model that a command's `--key` names."""
    if key is not None and not config.keyed:
        raise InputError(f"{config.name} has no keys; leave --key out")
    if config.model_per_key and not key:
        raise InputError(f"{config.name} has a model for each key; name one with --key")
    return key if key and config.model_per_key else NO_KEY


def perform(engine: Engine, request: Change) -> control.Reply:
    config = engine.config
    if config.fleet.follow:
        raise InputError(f"{config.name} only follows {config.fleet.follow}; change that one")
    if isinstance(request, control.LabelSpan):
        return _label(engine, request)
    if request.model_per_key != config.model_per_key:
        raise InputError("the file arranges its models unlike the running daemon; stop that first")
    if request.key and config.keyed and config.shared_model:
        raise InputError(f"all keys of {config.name} share one model; leave --key out")
    engine.commit()
    return _Replacer(engine, request).run()


def _label(engine: Engine, request: control.LabelSpan) -> control.Reply:
    config = engine.config
    if not config.history:
        raise InputError(f"{config.path} has no [history] table, so no rows were kept to label")
    if config.keyed != bool(request.key):
        raise InputError("name the device with --key" if config.keyed else "there are no keys")
    taught = engine.teach_span(request.key or NO_KEY, request.start, request.end, request.label)
    engine.commit()
    return {"rows_taught": taught}


class _Replacer:
    def __init__(self, engine: Engine, request: control.Replacement) -> None:
        self._engine = engine
        self._store = store = engine.store
        self._request = request
        self._per_key = engine.config.model_per_key
        self._heads = {c.key: c for c in store.newest_checkpoints(store.ledger.model_per_key)}
        self._rearranges = bool(self._heads) and store.ledger.model_per_key != self._per_key
        self._notes: list[str] = []

    def run(self) -> control.Reply:
        request, engine = self._request, self._engine
        reason = type(request).__name__.lower()
        whole = request.every_key or not self._per_key
        if self._rearranges and not (whole and reason in ("reset", "relearn")):
            raise InputError("the models are arranged anew: first `relearn`, or `reset` them all")
        changed = []
        for key, model, edits in self._plan():
            learner = self._learner(key)
            before = learner.model.rows_learned if learner.head else 0
            learner.checkpoint(f"before {reason}")
            kept = learner.head.id if learner.head else None
            learner.begin(model, reason, edits)
            engine.start_over(key)
            changed.append(
                {
                    "key": key or None,
                    "type": model.kind,
                    "rows_learned": model.rows_learned,
                    "rows_learned_before": before,
                    "kept_as_checkpoint": kept,
                }
            )
            engine.breathe()
        self._store.ledger.model_per_key = self._per_key
        engine.commit()
        engine.recount()
        return {"models": changed, "notes": sorted(set(self._notes))}

    def _plan(self) -> _Plan:
        request = self._request
        if isinstance(request, control.Import):
            return self._import(request)
        if isinstance(request, control.Rollback):
            return self._rollback(request)
        if isinstance(request, control.Relearn):
            return self._relearn(request)
        return ((key, self._fresh(key), [drop_lessons(self._store, key)]) for key in self._keys())

    def _keys(self) -> list[str]:
        config = self._engine.config
        if self._request.every_key and self._per_key:
            keys = {checkpoint.key for checkpoint in self._store.newest_checkpoints(True)}
            if self._rearranges:
                keys.update(key for (key,) in self._store.query("SELECT DISTINCT key FROM lessons"))
            return sorted(keys - {NO_KEY})
        key = model_key(config, self._request.key)
        if key and key not in self._engine.fleet.keys:
            raise InputError(f"{config.name} has no key {key!r}")
        return [key]

    def _learner(self, key: str) -> Learner:
        try:
            return self._engine.fleet.learner(key)
        except DamagedModelError:
            return self._engine.fleet.learner(key, restore=False)

    def _fresh(self, key: str) -> Model:
        table, origin = self._request.model_table, self._engine.fleet.origin
        if self._engine.config.fleet.start_from:
            check_kind(origin.kind, table, "[fleet] start_from")
            return copy_of(origin)
        return blank_model(table, self._heads[key].kind if key in self._heads else origin.kind)

    def _edits(self, key: str) -> list[Edit]:
        """The corrections so far, from whichever models had this one's lessons."""
        if not self._rearranges:
            head = self._heads.get(key)
            return edits_of(head) if head else [drop_lessons(self._store, key)]
        return [
            replace(edit, key=edit.key or head.key or None)
            for head in self._heads.values()
            for edit in edits_of(head)
        ]

    def _import(self, request: control.Import) -> _Plan:
        key = model_key(self._engine.config, request.key)
        model = models.from_bytes(request.model)
        check_kind(model.kind, request.model_table, "that model")
        if not all(isinstance(label, str) for label in model.labels):
            raise InputError("that model's labels are not text, as a daemon's are")
        fields = model.feature_names
        if not all(isinstance(field, str) for field in fields):
            raise InputError("that model learned from an array, so its fields have no names")
        if (label_field := self._engine.config.label.field) in fields:
            raise InputError(
                f"that model has {label_field!r} as a feature, but here it is the label"
            )
        self._notes.append(f"it expects the fields {', '.join(fields[:32])}")
        yield key, model, self._edits(key)

    def _rollback(self, request: control.Rollback) -> _Plan:
        if request.checkpoint is not None and request.every_key and self._per_key:
            raise InputError("a checkpoint belongs to one key; name it with --key")
        for key in self._keys():
            checkpoint = self._chosen(key, request)
            if checkpoint is None:
                if request.every_key and self._per_key:
                    continue
                raise InputError("there is no such earlier model; `rollback --list` shows them")
            model = read_checkpoint(self._store, checkpoint)
            if model is None:
                raise InputError(f"checkpoint {checkpoint.id} is damaged")
            check_kind(model.kind, request.model_table, f"checkpoint {checkpoint.id}")
            last_row = checkpoint.last_row
            if request.to is not None:
                if self._store.ledger.pruned_to > last_row:
                    self._notes.append("some rows from before that time may no longer be kept")
                for number, _, lesson in self._store.lessons(key, last_row):
                    if lesson.taught > request.to:
                        break
                    model.learn_one(lesson.x, lesson.label)
                    last_row = number
                    self._engine.keep_alive()
            yield key, model, [*edits_of(checkpoint), drop_lessons(self._store, key, last_row)]

    def _chosen(self, key: str, request: control.Rollback) -> Checkpoint | None:
        learner = self._learner(key)
        checkpoints = self._store.checkpoints(key)
        if request.checkpoint is not None:
            checkpoints = [c for c in checkpoints if c.id == request.checkpoint]
        elif (moment := request.to) is not None:
            if moment > time.time():
                raise InputError("that time is still to come")
            earlier = list(takewhile(lambda c: c.wall <= moment, checkpoints))
            checkpoints = earlier or [c for c in checkpoints[:1] if c.reason == "start"]
        else:
            current = digest_of(learner.model.to_bytes()) if learner.head else None
            checkpoints = [c for c in checkpoints if c.digest != current]
        return checkpoints[-1] if checkpoints else None

    def _relearn(self, request: control.Relearn) -> _Plan:
        last = self._store.last_row
        corrections = [
            *(Edit("drop", last, span=span) for span in request.drop_spans),
            *(Edit("drop field", last, old=name) for name in request.drop_fields),
            *(Edit("rename class", last, old=old, new=new) for old, new in request.class_names),
            *(Edit("rename field", last, old=old, new=new) for old, new in request.field_names),
        ]
        keys = self._keys()
        self._check_names(keys, request)
        for key in keys:
            edits = self._edits(key) + [replace(edit, key=key or None) for edit in corrections]
            model = self._fresh(key)
            for _, lesson in edited_lessons(self._store, key, edits):
                with self._noting_limits():
                    model.learn_one(lesson.x, lesson.label)
                self._engine.keep_alive()
            if self._store.ledger.pruned_to:
                self._notes.append("the oldest labelled rows are no longer kept")
            yield key, model, edits

    @contextlib.contextmanager
    def _noting_limits(self) -> Iterator[None]:
        try:
            yield
        except LimitError as error:
            self._notes.append(f"some rows were left out: {error}")

    def _check_names(self, keys: list[str], request: control.Relearn) -> None:
        """A misspelt name must not pass for a correction."""
        classes: set[str] = set()
        fields: set[str] = set()
        for key in keys:
            for _, lesson in edited_lessons(self._store, key, self._edits(key)):
                classes.add(lesson.label)
                fields.update(lesson.x)
                self._engine.keep_alive()
        if not classes:
            raise InputError("no labelled rows are kept to learn from; `reset` starts again")
        for kind, known, named in (
            ("class", classes, [old for old, _ in request.class_names]),
            ("field", fields, [old for old, _ in request.field_names] + request.drop_fields),
        ):
            if unknown := [name for name in named if name not in known]:
                listed = ", ".join(sorted(known))
                raise InputError(f"no row has the {kind} {unknown[0]!r}; they have: {listed}")
