"""From a message's fields to the row that the model sees."""

import math
from collections.abc import Container
from fnmatch import fnmatchcase
from typing import Any

from edge_ht.daemon.config import RowsConfig
from edge_ht.daemon.intake import Route
from edge_ht.payloads import Rejected, Row
from edge_ht.values import ID, TIMESTAMP, excluded_reason

_REMEMBERED_NAMES = 4096
_REPORTED_NAMES = 32


class Selector:
    """Keeps, drops and renames fields. A name is judged once, by the first value that it holds."""

    def __init__(self, config: RowsConfig) -> None:
        self._config = config
        self._verdicts: dict[str, str | None] = {}
        self.unchanged: set[str] = set()
        """Names that pass as they are. A row of these alone needs no `apply`."""
        self.left_out: dict[str, str] = {}
        """The first fields that were taken for ids or timestamps, with the reason."""

    def apply(self, row: Row) -> Row:
        verdicts = self._verdicts
        try:
            return {name: value for field, value in row.items() if (name := verdicts[field])}
        except KeyError:
            pairs = [(self._judge(field, value), value) for field, value in row.items()]
            return {name: value for name, value in pairs if name}

    def left_out_because(self, field: str, value: object) -> str | None:
        config = self._config
        if any(field == glob or fnmatchcase(field, glob) for glob in config.drop):
            return "dropped"
        if field in config.keep or field in config.rename:
            return None
        if config.keep and not any(fnmatchcase(field, glob) for glob in config.keep):
            return "not kept"
        return excluded_reason(field, value)

    def _judge(self, field: str, value: object) -> str | None:
        if field in self._verdicts:
            return self._verdicts[field]
        name = None
        if not (reason := self.left_out_because(field, value)):
            name = self._config.rename.get(field, field)
        elif reason in (ID, TIMESTAMP) and len(self.left_out) < _REPORTED_NAMES:
            self.left_out[field] = reason
        if value is not None:
            if len(self._verdicts) >= _REMEMBERED_NAMES:
                self._verdicts.clear()
                self.unchanged.clear()
            self._verdicts[field] = name
            if name == field:
                self.unchanged.add(field)
        return name


class Latest:
    """The last value of each field, until it expires."""

    __slots__ = ("_lapsed", "_next_expiry", "_terms", "values")

    def __init__(self, saved: dict[str, tuple[Any, float, int]], origins: Container[int]) -> None:
        """Saved values whose source is gone or changed are left out: they might never expire."""
        self._terms = {field: kept[1:] for field, kept in saved.items() if kept[2] in origins}
        self.values: Row = {field: saved[field][0] for field in self._terms}
        self._lapsed: dict[str, tuple[Any, float, int]] = {}
        """Expired values, so that their retained messages do not bring them back."""
        self._next_expiry = -math.inf

    def update(self, fields: Row, route: Route, now: float, max_fields: int) -> None:
        values, expiry = self.current(now), now + route.max_age
        if len(values) + len(fields) > max_fields and len(values.keys() | fields) > max_fields:
            raise Rejected("too many fields")
        values.update(fields)
        if self._lapsed:
            for field in fields:
                self._lapsed.pop(field, None)
            while self._lapsed and len(values) + len(self._lapsed) > max_fields:
                self._lapsed.popitem()
        self._terms.update(dict.fromkeys(fields, (expiry, route.origin)))
        self._next_expiry = min(self._next_expiry, expiry)

    def seed(self, fields: Row, route: Route, now: float, max_fields: int) -> float:
        """Take values of unknown age; one that is known grows no younger. Returns their expiry."""
        known = self.saved()
        news = {
            field: value
            for field, value in fields.items()
            if field not in known or known[field][0] != value
        }
        self.update(news, route, now, max_fields)
        return max((self._terms[name][0] for name in fields.keys() & self._terms), default=now)

    def current(self, now: float) -> Row:
        """Not a copy."""
        if now > self._next_expiry:
            self._lapsed = {field: kept for field, kept in self.saved().items() if kept[1] < now}
            self.keep_only(self.values.keys() - self._lapsed)
        return self.values

    def expire_between(self, start: float, end: float) -> bool:
        return any(start <= expiry < end for expiry, _ in self._terms.values())

    def keep_only(self, fields: set[str]) -> None:
        for field in self.values.keys() - fields:
            del self.values[field], self._terms[field]
        self._next_expiry = min((expiry for expiry, _ in self._terms.values()), default=math.inf)

    def __len__(self) -> int:
        return len(self.values) + len(self._lapsed)

    def saved(self) -> dict[str, tuple[Any, float, int]]:
        fresh = {field: (value, *self._terms[field]) for field, value in self.values.items()}
        return self._lapsed | fresh
