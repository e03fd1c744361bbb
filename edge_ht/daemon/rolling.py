"""Features made from a field's recent past, and from the clock."""

import math
import time
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

Statistic = Literal["mean", "std", "min", "max", "change", "rms"]
ClockFeature = Literal["time_of_day", "weekday"]

SLICES = 256
"""Values closer than this share of a window leave it together, which bounds its memory."""

_STATISTICS: tuple[Statistic, ...] = get_args(Statistic)
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

# The time and value of a run's oldest member, then its count, mean, squared deviations, min, max.
_Summary = tuple[float, float, int, float, float, float, float]


class RollingConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    fields: Annotated[tuple[str, ...], Meta(min_length=1)]
    seconds: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    rows: Annotated[int, Meta(gt=0)] | None = None
    statistics: Annotated[tuple[Statistic, ...], Meta(min_length=1)] = ("mean", "std", "change")

    def __post_init__(self) -> None:
        if (self.seconds is None) == (self.rows is None):
            raise ValueError("give the window's length as either `seconds` or `rows`")

    def feature_name(self, field: str, statistic: Statistic) -> str:
        length = f"{self.rows}rows" if self.rows else f"{self.seconds:.10g}s"
        return f"{field}.{statistic}_{length}"


class Rolling:
    """The windows of one key."""

    def __init__(self, configs: Iterable[RollingConfig], state: Any = None) -> None:
        """`state` is an earlier `state()`. Windows that it lacks start empty."""
        self._rows: int = state[0] if state else 0
        saved = state[1] if state else {}
        self._windows: dict[str, tuple[str, bool, _Window, dict[str, int]]] = {}
        for config in configs:
            for field in config.fields:
                title = config.feature_name(field, "mean")
                window = _Window(config.rows or config.seconds or 0, *saved.get(title, ()))
                *_, features = self._windows.setdefault(
                    title, (field, bool(config.rows), window, {})
                )
                for statistic in config.statistics:
                    features[config.feature_name(field, statistic)] = _STATISTICS.index(statistic)

    def extend(self, row: dict[str, Any], now: float) -> None:
        """Take the row's values into the windows, and add the windows' features to the row."""
        self._rows += 1
        for field, counts_rows, window, features in self._windows.values():
            statistics = window.advance(self._rows if counts_rows else now, row.get(field))
            for name, position in features.items():
                row[name] = statistics and statistics[position]

    def state(self) -> Any:
        """Plain lists, dicts and numbers, for storing."""
        windows = {title: window.state() for title, (_, _, window, _) in self._windows.items()}
        return [self._rows, windows]


class _Window:
    """A queue made of two stacks, so that nothing is ever subtracted from a sum.

    Subtracting would let one spike of 1e9 spoil the deviation long after it has left.
    """

    __slots__ = ("_last", "_length", "_newer", "_newer_total", "_older")

    def __init__(
        self,
        length: float,
        older: Sequence[_Summary] = (),
        newer: Sequence[_Summary] = (),
        newer_total: _Summary | None = None,
        last: float = 0.0,
    ) -> None:
        self._length = length
        self._older = list(older)  # newest first; each entry covers those before it too
        self._newer = list(newer)  # oldest first; each entry is one slice
        self._newer_total = newer_total
        self._last = last

    def state(self) -> list[Any]:
        return [list(self._older), list(self._newer), self._newer_total, self._last]

    def advance(self, now: float, value: object) -> tuple[float, ...] | None:
        """Return the statistics in the order of `Statistic`, or None for an empty window."""
        older, newer = self._older, self._newer
        if (older or newer) and now < (newer[-1] if newer else older[0])[0] - self._length:
            older.clear()  # the clock was set back, and these would never leave
            newer.clear()
            self._newer_total = None
        while (older or newer) and (older[-1] if older else newer[0])[0] <= now - self._length:
            if not older:
                for run in reversed(newer):
                    older.append(_join(run, older[-1]) if older else run)
                newer.clear()
                self._newer_total = None
            older.pop()

        total = self._newer_total
        if isinstance(value, int | float) and abs(value) < 1e150:  # its square is finite
            self._last = value = float(value)
            run = (now, value, 1, value, 0.0, value, value)
            if newer and now - newer[-1][0] < self._length / SLICES:
                newer[-1] = _join(newer[-1], run)
            else:
                newer.append(run)
            total = self._newer_total = _join(total, run) if total else run
        if older:
            total = _join(older[-1], total) if total else older[-1]
        if total is None:
            return None
        _, first, count, mean, squares, lowest, highest = total
        deviation = math.sqrt(squares / count)
        return mean, deviation, lowest, highest, self._last - first, math.hypot(mean, deviation)


def _join(earlier: _Summary, later: _Summary) -> _Summary:
    """Chan, Golub and LeVeque's pairwise update."""
    start, first, count, mean, squares, lowest, highest = earlier
    _, _, later_count, later_mean, later_squares, later_lowest, later_highest = later
    gap = later_mean - mean
    shift = gap * later_count / (count + later_count)
    return (
        start,
        first,
        count + later_count,
        mean + shift,
        squares + later_squares + gap * shift * count,
        lowest if lowest < later_lowest else later_lowest,
        highest if highest > later_highest else later_highest,
    )


def add_clock(row: dict[str, Any], features: Iterable[ClockFeature], epoch_seconds: float) -> None:
    """Add the local time of day, in hours, and the weekday, as a word."""
    try:
        local = time.localtime(epoch_seconds)
    except (OverflowError, OSError, ValueError):
        return  # a row's own time can be anything
    for feature in features:
        if feature == "weekday":
            row[feature] = _WEEKDAYS[local.tm_wday]
        else:
            row[feature] = local.tm_hour + local.tm_min / 60 + local.tm_sec / 3600
