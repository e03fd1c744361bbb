"""Keeps a flood of field names from pushing out what a full model has learned.

Every field widens every leaf, so under a fixed budget it costs leaves. Where there is room, new
fields are free. Where there is none, they come in one at a time, and only if they keep coming.
"""

from collections import Counter

from edge_ht.models import Model

ESTABLISHED_ROWS = 1000
ROUND_ROWS = 50
LEAST_SIGHTINGS = 5


def would_crowd(model: Model, fields: int, new_fields: int) -> bool:
    grown = model.nbytes * (fields + new_fields) / max(fields, 1)
    return grown > model.max_bytes and model.rows_learned >= ESTABLISHED_ROWS


class Newcomers:
    def __init__(self) -> None:
        self._sightings: Counter[str] = Counter()
        self._rows = 0

    def admit(self, names: set[str]) -> set[str]:
        """Of a row's new names, none or the one whose turn has come."""
        self._sightings.update(names)
        self._rows += 1
        if self._rows < ROUND_ROWS:
            return set()
        sightings, commonest = max((self._sightings[name], name) for name in names)
        self._sightings.clear()
        self._rows = 0
        return {commonest} if sightings >= LEAST_SIGHTINGS else set()
