"""Tests on each row, then trains on it."""

import copy
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from edge_ht.energy import EnergyMeter
from edge_ht.errors import InputError
from edge_ht.evaluation.curve import Curve
from edge_ht.evaluation.progress import Progress
from edge_ht.evaluation.scorer import Counts
from edge_ht.evaluation.trial import Trial
from edge_ht.files import Block, Reader, read
from edge_ht.models import Model, simd

DEFAULT_WINDOW = 1000
MAX_SPAN = 10_000_000  # rows of delay or of window
MAX_FOLDS = 100
_GIB_HOUR = (1 << 30) * 3600
_SMOOTH_SECONDS = 0.25  # for a call, so that a slow model still shows progress and takes Ctrl-C
_FIRST_ROWS = 256

Report = dict[str, Any]


class Evaluation:
    """The trials of one stream: one for each fold and each key, from models made on demand."""

    def __init__(
        self,
        new_model: Callable[[], Model],
        *,
        delay: int = 0,
        folds: int = 1,
        window: int = DEFAULT_WINDOW,
        trace: bool = False,
    ) -> None:
        limits = [("delay", delay, 0, MAX_SPAN), ("window", window, 1, MAX_SPAN)]
        for name, value, least, most in [*limits, ("folds", folds, 1, MAX_FOLDS)]:
            if not (hasattr(value, "__index__") and least <= value <= most):
                raise InputError(f"{name} must be a whole number from {least} to {most:,}")
        if delay:
            import numpy  # noqa: F401 (the trials need it, and it must not load on their time)
        self.curve = Curve() if trace else None
        self.rows = 0
        self._new_model = new_model
        self._delay, self._folds, self._window = int(delay), int(folds), int(window)
        self._trials: dict[str, list[Trial]] = {}
        self._piece_rows = _FIRST_ROWS

    @property
    def trials(self) -> list[Trial]:
        return [trial for trials in self._trials.values() for trial in trials]

    def run(self, blocks: Iterable[Block], progress: Progress) -> Report:
        with EnergyMeter() as meter, progress:
            started, started_cpu = time.perf_counter(), time.process_time()
            position = 0
            for block in blocks:
                step = (block.position - position) / len(block.codes)
                first_row = self.rows
                for piece in self._pieces(block):
                    self._feed(piece)
                    progress.update(position + int(step * (self.rows - first_row)), self.rows)
                position = block.position
            for trial in self.trials:
                trial.finish()
            seconds = time.perf_counter() - started
            cpu_seconds = time.process_time() - started_cpu
        if self.curve:
            self.curve.mark(self.rows, self.trials, self._folds)
        return self._report(seconds, cpu_seconds, dict(meter.report()))

    def _pieces(self, block: Block) -> Iterator[Block]:
        start = 0
        while start < len(block.codes):
            piece = block.rows(start, start + self._piece_rows)
            start += len(piece.codes)
            started = time.perf_counter()
            yield from self.curve.cut(piece, self.rows) if self.curve else [piece]
            speed = len(piece.codes) / max(time.perf_counter() - started, 1e-6)
            self._piece_rows = max(
                min(int(speed * _SMOOTH_SECONDS), 16 * self._piece_rows, 1 << 20), 1
            )

    def _feed(self, block: Block) -> None:
        if block.key not in self._trials:
            self._trials[block.key] = [
                Trial(self._new_model(), self._delay, self._window, fold, self._folds)
                for fold in range(self._folds)
            ]
        for trial in self._trials[block.key]:
            trial.feed(block)
        self.rows += len(block.codes)
        if self.curve and self.curve.is_due(self.rows):
            self.curve.mark(self.rows, self.trials, self._folds)

    def _scores(self, parts: Iterable[Counts]) -> Report:
        """Every fold tests every row, so a score of their sum is the mean of their scores."""
        scores, folds = Counts(parts).scores(), self._folds
        scores["rows_scored"] //= folds
        scores["class_rows"] = {c: rows // folds for c, rows in scores["class_rows"].items()}
        return scores

    def _report(self, seconds: float, cpu_seconds: float, energy: dict[str, Any]) -> Report:
        trials, folds = self.trials, self._folds
        if not trials:
            raise InputError("there are no rows to evaluate")
        model = trials[0].model
        model_seconds = sum(trial.seconds for trial in trials)
        energy["joules_per_row"] = energy["joules"] / self.rows
        report = {
            "model": model.kind,
            "parameters": model.get_params(),
            "rows": self.rows,
            **self._scores(trial.scorer.overall() for trial in trials),
            "window": self._scores(trial.scorer.recent() for trial in trials),
            "delay": self._delay,
            "folds": folds,
            "seconds": seconds,
            "cpu_seconds": cpu_seconds,
            "model_seconds": model_seconds,
            "rows_per_s": self.rows / seconds,
            "model_rows_per_s": self.rows * folds / model_seconds,
            "model_bytes": sum(trial.model.nbytes for trial in trials) // folds,
            "ram_hours": sum(trial.byte_seconds for trial in trials) / _GIB_HOUR,
            "simd": simd(),
            "energy": energy,
        }
        if hasattr(model, "drifts"):
            report["drifts"] = sum(getattr(trial.model, "drifts", 0) for trial in trials)
        if len(self._trials) > 1:
            report["keys"] = len(self._trials)
        elif folds > 1:
            report["fold_accuracies"] = [t.scorer.overall().scores()["accuracy"] for t in trials]
        return report


def _array_block(model: Model, X: Any, y: Any) -> Block:
    from edge_ht.models.arrays import as_labels
    from edge_ht.models.frames import as_table

    if y is None:
        pairs = list(X) if isinstance(X, Iterable) else []
        if not pairs or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
            raise InputError("give X and y, a file, or pairs of a dict and its label")
        X, y = zip(*pairs, strict=True)
    table, labels = as_table(X, list(model.nominal or ())), as_labels(y)
    rows = len(table.values)
    if len(labels.codes) != rows or not rows:
        raise InputError(f"X has {rows} rows and y has {len(labels.codes)} labels")
    return Block(table.values, table.names, table.words, *labels, rows, table.coded)


def evaluate(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    delay: int = 0,
    folds: int = 1,
    window: int = DEFAULT_WINDOW,
    plot: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Report:
    """Tests `model` on each row and then trains it; returns what `edge-ht eval --json` prints.

    `X` and `y` are as for `partial_fit`. Without `y`, `X` is a file, by its path or from
    `edge_ht.read`, or pairs of a dict and its label, which are all read first. Row i is learned
    after row i + `delay` is tested. With `folds`, copies of the model are trained and the model
    itself is not. `plot` is a picture file to draw the run in.
    """
    if plot:
        from edge_ht.evaluation.plot import check_can_plot

        check_can_plot(plot)
    if y is not None and isinstance(X, Reader | str | os.PathLike):
        raise InputError("a file has its own labels; name their column with edge_ht.read")
    evaluation = Evaluation(
        lambda: model if folds == 1 else copy.deepcopy(model),
        delay=delay,
        folds=folds,
        window=window,
        trace=bool(plot),
    )
    if isinstance(X, str | os.PathLike):
        X = read(X)
    if isinstance(X, Reader):
        report = evaluation.run(X.blocks(), Progress(X.size, progress))
        report.update(file=X.describe(), parser_seconds=X.seconds)
    else:
        block = _array_block(model, X, y)
        report = evaluation.run([block], Progress(block.position, progress))
    if plot and evaluation.curve:
        from edge_ht.evaluation.plot import plot as draw

        draw(evaluation.curve, plot, model.kind, window)
    return report
