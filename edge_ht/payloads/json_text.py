"""JSON, including what microcontrollers print in place of a number."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from edge_ht.payloads.limits import Rejected

_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_FlatObject = dict[str, float | _Int64 | bool | str | None]

parse_flat: Callable[[bytes], Any] = msgspec.json.Decoder(
    _FlatObject | list[_FlatObject] | float | _Int64
).decode
"""Parses the common shapes and checks them in one pass; raises ValueError for all others."""

_parse_any = msgspec.json.Decoder(float_hook=float).decode

# Strings are matched so that they are skipped. Their closing quote is optional to keep this linear.
_IRREGULAR_NUMBER = re.compile(
    rb"""(?P<keep>"(?:[^"\\]+|\\.)*"?)
    | (?<![\w.+-]) (?: [+-]?(?:nan|inf(?:inity)?|ovf)\b | (?P<sign>-?)0+(?=\d) )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def parse_json(payload: bytes) -> Any:
    try:
        try:
            return _parse_any(payload)
        except msgspec.DecodeError:
            return _parse_any(_IRREGULAR_NUMBER.sub(_regular, payload))
    except RecursionError:
        raise Rejected("nested too deeply") from None
    except msgspec.DecodeError:
        raise Rejected("invalid JSON") from None


def _regular(match: re.Match[bytes]) -> bytes:
    """NaN and its kin become null, and 0001.5 loses its leading zeros."""
    return match[match.lastgroup] if match.lastgroup else b"null"
