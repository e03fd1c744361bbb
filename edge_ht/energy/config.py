"""What a user may tell the meter."""

import math
from typing import Literal, get_args

import msgspec

from edge_ht.errors import InputError

MeterName = Literal["auto", "rapl", "jetson", "xgene", "pmic", "ina219", "ina226", "estimate"]


class EnergyConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The [energy] table of a configuration."""

    meter: MeterName = "auto"
    idle_watts: float | None = None
    full_watts: float | None = None
    device: str | None = None  # the I2C address of an INA chip, such as "1-0040"
    shunt_ohms: float | None = None
    covers: str | None = None

    def __post_init__(self) -> None:
        if self.meter not in get_args(MeterName):
            raise InputError(f"meter must be one of {', '.join(get_args(MeterName))}")
        for name in ("idle_watts", "full_watts", "shunt_ohms"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, not {value}")
        if self.full_watts and not (self.idle_watts and self.idle_watts < self.full_watts):
            raise InputError("full_watts needs an idle_watts below it")
        if (self.device or self.shunt_ohms or self.covers) and not self.meter.startswith("ina"):
            raise InputError('device, shunt_ohms and covers need meter = "ina219" or "ina226"')
