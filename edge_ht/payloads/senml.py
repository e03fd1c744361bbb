"""SenML packs in JSON (RFC 8428)."""

from typing import Any

import msgspec

from edge_ht.payloads.flatten import Row
from edge_ht.payloads.limits import Limits, Rejected

_FIRST_ABSOLUTE_TIME = 2**28  # smaller times count from now
_NAME_LABELS = {"n", "bn"}
_VALUE_LABELS = {"v", "vb", "vs", "vd", "s"}
_LABELS = _NAME_LABELS | _VALUE_LABELS | {"bt", "bu", "bv", "bs", "bver", "u", "t", "ut"}


class _Record(msgspec.Struct):
    bn: str | None = None
    bt: float | None = None
    bv: float | None = None
    bs: float | None = None
    n: str = ""
    t: float = 0.0
    v: float | None = None
    vb: bool | None = None
    vs: str | None = None
    s: float | None = None


def is_pack(document: list[Any]) -> bool:
    """Rows that happen to use SenML's short keys are told apart by a name that is text."""
    first = document[0]
    return (
        isinstance(first, dict)
        and isinstance(first.get("bn", first.get("n")), str)
        and all(isinstance(record, dict) and record.keys() <= _LABELS for record in document)
        and any(record.keys() & _VALUE_LABELS for record in document)
    )


def pack_rows(document: object, limits: Limits) -> list[Row]:
    """One row for the pack or, where a name comes twice, one for each time, oldest first."""
    try:
        records = msgspec.convert(document, list[_Record])
    except msgspec.ValidationError:
        raise Rejected("invalid SenML") from None
    measurements: list[tuple[float, str, object]] = []
    base_name, base_time, base_value, base_sum = "", 0.0, 0.0, 0.0
    for record in records:
        base_name = base_name if record.bn is None else record.bn
        base_time = base_time if record.bt is None else record.bt
        base_value = base_value if record.bv is None else record.bv
        base_sum = base_sum if record.bs is None else record.bs
        value: object = record.vb if record.vs is None else record.vs
        if record.v is not None:
            value = base_value + record.v
        elif value is None and record.s is not None:
            value = base_sum + record.s
        if value is None:
            continue
        name = base_name + record.n
        if not name:
            raise Rejected("invalid SenML")
        if len(name) > limits.max_text:
            raise Rejected("field name too long")
        measurements.append((base_time + record.t, name, value))

    is_series = len({name for _, name, _ in measurements}) < len(measurements)
    rows: list[Row] = []
    previous_time = None
    for time, name, value in sorted(measurements, key=lambda measurement: measurement[0]):
        if not rows or (is_series and (time != previous_time or name in rows[-1])):
            rows.append({})
        previous_time = time
        rows[-1][name] = value
        if time >= _FIRST_ABSOLUTE_TIME:
            rows[-1]["timestamp"] = time
    return rows
