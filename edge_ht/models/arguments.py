"""Checks on a model's arguments, each raising an error that names the argument."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from edge_ht.errors import InputError, InputTypeError
from edge_ht.models.names import Name, feature_name


def number(name: str, value: Any, least: float, most: float) -> float:
    if type(value) not in (int, float) and (
        isinstance(value, bool) or not isinstance(value, numbers.Real)
    ):
        raise InputTypeError(f"{name} must be a number, not {value!r}")
    if not least <= value <= most:
        raise InputError(f"{name} must be from {least:g} to {most:g}, not {value!r}")
    return float(value)


def whole(name: str, value: Any, least: int, most: int) -> int:
    if not number(name, value, least, most).is_integer():
        raise InputError(f"{name} must be a whole number, not {value!r}")
    return int(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> int:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; not {value!r}")
    return choices.index(value)


def names(name: str, value: Any) -> list[Name]:
    if value is None:
        return []
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise InputTypeError(f"{name} must be a list of column names or positions, not {value!r}")
    found = [feature_name(item) for item in value]
    if any(type(item) is bool for item in found):
        raise InputTypeError(f"{name} must list column names or positions, not a mask of booleans")
    return found


def storable(value: Any) -> Any:
    """NumPy's scalars, as a grid search passes them, become Python's."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return value.tolist() if hasattr(value, "tolist") else value
