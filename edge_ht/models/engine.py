"""One model in the C core, with the names that belong to it. Callers do the locking."""

from collections.abc import Iterable, Mapping
from typing import Any

from edge_ht._core import check, ffi, lib
from edge_ht.errors import ModelFileError
from edge_ht.models.batch import Batch, Binding
from edge_ht.models.names import Column, Name, Names, plain
from edge_ht.models.table import Table


class Engine:
    def __init__(
        self,
        settings: Mapping[str, Any],
        nominal: Iterable[Name],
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
        self.names = Names(nominal)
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

    def bind(self, table: Table) -> Binding:
        """A stream's blocks repeat their columns, which may be thousands, so the last are kept."""
        layout = list(table.names), list(table.words), set(table.coded)
        if self._last_table is None or self._last_table[0] != layout:
            columns = [
                Column(plain(name, "a column's name"), at in table.words, at in layout[2])
                for at, name in enumerate(table.names)
            ]
            self._last_table = layout, Binding(self.names, columns)
        binding = self._last_table[1]
        for at, words in table.words.items():
            binding.set_words(at, words)
        return binding

    def run(self, batch: Batch, answers: Any) -> None:
        needed = ffi.new("uint64_t *")
        try:
            status = lib.eht_run(self.core, batch.rows, answers, needed)
        finally:  # also after Ctrl-C, which Python raises as the call returns
            if batch.labels:
                self._adopt_names(batch)
        check(status, needed[0])

    def _adopt_names(self, batch: Batch) -> None:
        names, summary, binding = self.names, self.summary(), batch.binding
        if summary.n_numbers + summary.n_nominals > len(names.numbers) + len(names.nominals):
            names.adopt_features(binding.columns, binding.bound)
            self._last_table = None
        if summary.n_classes > len(names.labels):
            names.adopt_labels(batch.labels, batch.classes)
        self.name_categories(word for words in binding.words.values() for word in words)

    def name_categories(self, words: Iterable[str]) -> None:
        count = self.summary().n_categories
        if count > len(self.names.words):
            self.names.name_categories(self.core, count, words)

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
