"""Rows in bulk, in the form that the core reads. Any buffer will do, so NumPy is not needed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple


class Table(NamedTuple):
    """A name may stand twice: once for a column's numbers and once for its words."""

    values: Any  # 2-D doubles in C order; NaN is missing
    names: Sequence[Any]
    words: Mapping[int, Sequence[str]] = MappingProxyType({})  # columns that index a list of words
    coded: Collection[int] = ()  # columns whose numbers stand for categories
    width: int = 0  # the columns of the plain array that it came from; 0 if they have names


class Labels(NamedTuple):
    codes: Any  # int32 indexes into names; -1 is a row without a label
    names: Sequence[Any]


class Outcome(NamedTuple):
    """One entry for each row answered."""

    codes: memoryview[int]  # indexes into the model's labels; -1 before the first label
    probabilities: memoryview[float] | None  # flat; a row begins with one for each of its labels
    unfamiliar: memoryview[float] | None
    stride: int  # probabilities a row
