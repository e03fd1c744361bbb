"""One model in the C core, with the names that belong to it. Callers do the locking."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from edge_ht._core import check, ffi, lib
from edge_ht.errors import InputError, ModelFileError
from edge_ht.models import arguments
from edge_ht.models.batch import Batch, Binding, single_row, typed_buffer
from edge_ht.models.names import Column, Names, feature_name
from edge_ht.models.table import Labels, Outcome, Table


class Engine:
    def __init__(
        self,
        settings: Mapping[str, Any],
        arguments: Mapping[str, Any],
        stored: tuple[Mapping[str, Any], memoryview] | None = None,
    ) -> None:
        config = ffi.new("eht_config *", dict(settings))
        made, needed = ffi.new("eht_model **"), ffi.new("uint64_t *")
        if stored is None:
            check(lib.eht_create(config, made, needed), needed[0])
        else:
            check(
                lib.eht_load(config, ffi.from_buffer("uint8_t[]", stored[1]), len(stored[1]), made)
            )
        self.core = ffi.gc(made[0], lib.eht_free)
        self.arguments = arguments
        self.names = Names(arguments["nominal"] or ())
        self._last_table: tuple[Any, Binding] | None = None
        if stored is not None:
            self._restore_names(stored[0])

    def _restore_names(self, stored: Mapping[str, Any]) -> None:
        names, summary = self.names, self.summary()
        names.restore(stored)
        found = len(names.numbers), len(names.nominals), len(names.words), len(names.labels)
        if found != (
            summary.n_numbers,
            summary.n_nominals,
            summary.n_categories,
            summary.n_classes,
        ):
            raise ModelFileError("the model is damaged: its names do not match its trees")

    def summary(self) -> Any:
        summary = ffi.new("eht_summary *")
        lib.eht_summarize(self.core, summary)
        return summary

    def _bind(self, table: Table) -> Binding:
        """A stream's blocks repeat their columns, which may be thousands, so the last are kept."""
        names = table.names if isinstance(table.names, range) else list(table.names)
        layout = names, list(table.words), set(table.coded)
        if self._last_table is None or self._last_table[0] != layout or self._last_table[1].stale():
            columns = [
                Column(feature_name(name), at in table.words, at in layout[2])
                for at, name in enumerate(names)
            ]
            self._last_table = layout, Binding(self.names, columns)
        binding = self._last_table[1]
        for at, words in table.words.items():
            binding.set_words(at, words)
        return binding

    def run_table(
        self,
        table: Table,
        labels: Labels | None = None,
        weights: Any = None,
        *,
        predict: bool = True,
        proba: bool = False,
        unfamiliar: bool = False,
        delay: int = 0,
        answered: int = 0,
        flush: bool = True,
    ) -> Outcome:
        """See Model.run."""
        n_rows = len(table.values)
        values = typed_buffer("the table", table.values, "double", (n_rows, len(table.names)))
        binding = self._bind(table)
        batch = Batch(binding, binding.merged(values), n_rows)
        if delay != 0:
            batch.rows.delay = min(arguments.whole("delay", delay, 0, 1 << 62), n_rows)
            batch.rows.held_back = 0 if flush else batch.rows.delay
        if answered != 0:
            batch.rows.answered = arguments.whole("answered", answered, 0, n_rows)
        if labels is not None:
            if len(labels.codes) != n_rows:
                raise InputError(f"X has {n_rows} rows, but y has {len(labels.codes)} labels")
            codes = typed_buffer("the labels' codes", labels.codes, "int32_t", (n_rows,))
            if weights is not None:
                weights = typed_buffer("sample_weight", weights, "double", (n_rows,))
            batch.teach(self.names, codes, labels.names, weights)
        return self._run(batch, predict, proba, unfamiliar)

    def run_one(
        self, x: Any, lesson: tuple[Any, Any] | None, unfamiliar: bool
    ) -> tuple[Any, dict[Any, float], float | None]:
        """Answer a row, then learn the lesson's label with its weight."""
        batch = single_row(self.names, x)
        if lesson:
            label, weight = lesson
            weight = weight if type(weight) is bool else arguments.number("w", weight, 0, 1e12)
            batch.teach(self.names, ffi.new("int32_t *"), [label], ffi.new("double *", weight))
        labels = list(self.names.labels)
        (code,), shares, scores, _ = self._run(batch, True, not lesson, unfamiliar)
        total = sum(shares or ()) or 1
        return (
            labels[code] if code >= 0 else None,
            {label: share / total for label, share in zip(labels, shares or (), strict=False)},
            scores[0] if scores else None,
        )

    def _run(self, batch: Batch, predict: bool, proba: bool, unfamiliar: bool) -> Outcome:
        count = batch.rows.n_rows - batch.rows.answered if predict else 0
        stride = min(len(self.names.labels) + batch.n_new_labels, lib.EHT_MAX_CLASSES)
        outcome = Outcome(
            _zeros("i", count),
            _zeros("f", count * stride) if proba else None,
            _zeros("f", count) if unfamiliar else None,
            stride,
        )
        answers = ffi.NULL
        if predict:
            codes, probabilities, scores = (
                ffi.NULL if part is None else ffi.from_buffer(c_type, part)
                for c_type, part in zip(("int32_t[]", "float[]", "float[]"), outcome, strict=False)
            )
            answers = ffi.new("eht_answers *", (codes, probabilities, stride, scores))
        needed = ffi.new("uint64_t *")
        try:
            status = lib.eht_run(self.core, batch.rows, answers, needed)
        finally:  # also after Ctrl-C, which Python raises as the call returns
            if batch.labels:
                self._adopt_names(batch)
        check(status, needed[0])
        return outcome

    def _adopt_names(self, batch: Batch) -> None:
        names, summary, binding = self.names, self.summary(), batch.binding
        if summary.n_numbers + summary.n_nominals > names.count_features():
            names.adopt_features(binding.columns, binding.bound)
        if summary.n_classes > len(names.labels):
            names.adopt_labels(batch.labels, batch.classes)
        if summary.n_categories > len(names.words):
            names.name_categories(self.core, summary.n_categories, binding.words_by_key())

    def core_bytes(self) -> bytearray:
        # Stored values are fewer than those held, which include caches and padding.
        buffer, length = bytearray(self.summary().bytes), ffi.new("size_t *")
        while True:
            with ffi.from_buffer("uint8_t[]", buffer) as pointer:
                check(lib.eht_save(self.core, pointer, len(buffer), length))
            if length[0] <= len(buffer):
                break
            buffer = bytearray(length[0])
        del buffer[length[0] :]
        return buffer


def _zeros(code: Literal["i", "f"], count: int) -> memoryview[Any]:
    return memoryview(bytearray(4 * count)).cast(code)
