"""From a message's fields to the row that the model sees."""

import math
from fnmatch import fnmatchcase
from typing import Any

from edge_ht.daemon.config import RowsConfig
from edge_ht.payloads import Rejected, Row
from edge_ht.values import excluded_reason

_REMEMBERED_NAMES = 4096


class Selector:
    """Keeps, drops and renames fields. A name is judged once, by the first value that it holds."""

    def __init__(self, config: RowsConfig) -> None:
        self._config = config
        self._verdicts: dict[str, str | None] = {}
        self.unchanged: set[str] = set()
        """Names that pass as they are. A row of these alone needs no `apply`."""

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
        if not self.left_out_because(field, value):
            name = self._config.rename.get(field, field)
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

    __slots__ = ("_next_expiry", "expiries", "values")

    def __init__(self, saved: dict[str, tuple[Any, float]] | None = None) -> None:
        self.values: Row = {field: value for field, (value, _) in (saved or {}).items()}
        self.expiries = {field: expiry for field, (_, expiry) in (saved or {}).items()}
        self._next_expiry = -math.inf

    def update(self, fields: Row, now: float, max_age: float, max_fields: int) -> None:
        values = self.current(now)
        if len(values) + len(fields) > max_fields and len(values.keys() | fields) > max_fields:
            raise Rejected("too many fields")
        values.update(fields)
        self.expiries.update(dict.fromkeys(fields, now + max_age))
        self._next_expiry = min(self._next_expiry, now + max_age)

    def seed(self, fields: Row, now: float, max_age: float, max_fields: int) -> None:
        """Take values of unknown age. One that is known already grows no younger."""
        news = {field: value for field, value in fields.items() if self.values.get(field) != value}
        self.update(news, now, max_age, max_fields)

    def current(self, now: float) -> Row:
        """Not a copy."""
        if now > self._next_expiry:
            self.keep_only({field for field, expiry in self.expiries.items() if expiry >= now})
        return self.values

    def keep_only(self, fields: set[str]) -> None:
        for field in self.values.keys() - fields:
            del self.values[field], self.expiries[field]
        self._next_expiry = min(self.expiries.values(), default=math.inf)

    def saved(self) -> dict[str, tuple[Any, float]]:
        return {field: (value, self.expiries[field]) for field, value in self.values.items()}
