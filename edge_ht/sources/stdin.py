"""Standard input, a line at a time."""

import os
import threading
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import ClassVar

from edge_ht.sources.base import Reading, Source
from edge_ht.sources.lines import LinesConfig, read_lines, split_lines


class StdinConfig(LinesConfig, tag="stdin", frozen=True, kw_only=True):
    can_wait: ClassVar[bool] = True

    def create(self, directory: Path) -> Source:
        return StandardInput(self)


class StandardInput(Source):
    def __init__(self, config: StdinConfig) -> None:
        self._config = config

    def readings(self, stop: threading.Event) -> Iterator[Reading]:
        # Not sys.stdin: Python aborts at exit while a thread holds that object's lock.
        chunks = iter(partial(os.read, 0, 1 << 16), b"")
        lines = split_lines(chain(chunks, [b"\n"]))
        return read_lines(lines, self._config.format, self._config.columns, may_have_header=True)
