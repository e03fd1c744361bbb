"""Decision trees that learn from sensor and MQTT streams, on the device."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_ht.drift import ADWIN as ADWIN
    from edge_ht.drift import PageHinkley as PageHinkley
    from edge_ht.energy import EnergyMeter as EnergyMeter
    from edge_ht.evaluation import evaluate as evaluate
    from edge_ht.files import read as read
    from edge_ht.models import ARF as ARF
    from edge_ht.models import GAHT as GAHT
    from edge_ht.models import LMHT as LMHT
    from edge_ht.models import CompactGAHT as CompactGAHT
    from edge_ht.models import LMHTForest as LMHTForest
    from edge_ht.models import load as load
    from edge_ht.models import simd as simd

__version__ = "0.1.0"

# Each name's module is imported on first use, so a program pays only for what it uses.
_MODULES = {
    "ADWIN": "drift",
    "PageHinkley": "drift",
    "EnergyMeter": "energy",
    "evaluate": "evaluation",
    "read": "files",
    "CompactGAHT": "models",
    "GAHT": "models",
    "LMHT": "models",
    "ARF": "models",
    "LMHTForest": "models",
    "load": "models",
    "simd": "models",
}
_SUBMODULES = ("energy", "errors", "files", "generators", "river", "sklearn")
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return importlib.import_module(f"edge_ht.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"edge_ht.{_MODULES[name]}"), name)
    return value
