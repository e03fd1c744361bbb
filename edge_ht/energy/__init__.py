"""Energy used by the machine: measured where it has a meter, estimated where it has none."""

from edge_ht.energy.meter import EnergyConfig, EnergyMeter, EnergyReport

__all__ = ["EnergyConfig", "EnergyMeter", "EnergyReport"]
