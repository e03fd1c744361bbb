"""Energy used by the machine: measured where it has a meter, estimated where it has none."""

from typing import TYPE_CHECKING

from edge_ht.energy.meter import EnergyMeter, EnergyReport

if TYPE_CHECKING:
    from edge_ht.energy.config import EnergyConfig

__all__ = ["EnergyConfig", "EnergyMeter", "EnergyReport"]


def __getattr__(name: str) -> object:
    if name != "EnergyConfig":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from edge_ht.energy.config import EnergyConfig  # msgspec would slow every short command

    return EnergyConfig
