"""A user's own source, named by its import path."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from msgspec import field

from edge_ht.errors import InputError
from edge_ht.sources.base import LocalConfig, Seconds, Sensor, Source


class PluginConfig(LocalConfig, tag="python", frozen=True, kw_only=True):
    import_path: str = field(name="class")
    """`package.module:Class`. The module may also lie beside the configuration file."""
    options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for the class."""
    interval: Seconds | None = None

    def create(self, directory: Path) -> Source:
        if str(directory) not in sys.path:
            sys.path.append(str(directory))  # last, so that a file there hides no library
        try:
            source_class = pkgutil.resolve_name(self.import_path)
            if not (isinstance(source_class, type) and issubclass(source_class, Source)):
                raise TypeError("it is not a subclass of edge_ht.sources.Sensor or Source")
            source = source_class(**self.options)
        except Exception as error:
            raise InputError(f"cannot load the source {self.import_path!r}: {error}") from error
        if isinstance(source, Sensor) and self.interval:
            source.interval = self.interval
        return source
