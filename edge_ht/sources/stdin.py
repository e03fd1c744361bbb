"""Standard input, one payload a line."""

import os
import threading
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import ClassVar

from edge_ht.sources.base import LocalConfig, Reading, Source
from edge_ht.sources.lines import split_lines


class StdinConfig(LocalConfig, tag="stdin", frozen=True, kw_only=True):
    can_wait: ClassVar[bool] = True

    def create(self, directory: Path) -> Source:
        return StandardInput()


class StandardInput(Source):
    def readings(self, stop: threading.Event) -> Iterator[Reading]:
        # Not sys.stdin: Python aborts at exit while a thread holds that object's lock.
        chunks = iter(partial(os.read, 0, 1 << 16), b"")
        return filter(None, split_lines(chain(chunks, [b"\n"])))
