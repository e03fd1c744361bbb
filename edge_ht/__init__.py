"""Decision trees that learn from sensor and MQTT streams, on the device."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_ht.energy import EnergyMeter as EnergyMeter
    from edge_ht.files import read as read

__version__ = "0.1.0"

# Each name's module is imported on first use, so a program pays only for what it uses.
_MODULES = {
    "EnergyMeter": "energy",
    "read": "files",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"edge_ht.{_MODULES[name]}"), name)
    return value
