"""A progress bar that appears only once a run has turned out to be long."""

import sys
import time
from typing import Any

_PATIENCE = 1.0  # seconds


class Progress:
    def __init__(self, total: int | None, wanted: bool = True) -> None:
        self._total = total
        self._due = time.monotonic() + _PATIENCE if wanted and sys.stderr.isatty() else None
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, position: int, rows: int) -> None:
        """`position` is in the unit of `total`."""
        if self._due is None or time.monotonic() < self._due:
            return
        if self._bar is None:
            from tqdm import tqdm

            layout = (
                "{desc} {percentage:3.0f}% |{bar}| {remaining} left" if self._total else "{desc}"
            )
            self._bar = tqdm(
                total=self._total, initial=position, bar_format=layout, leave=False, miniters=0
            )
        self._bar.set_description_str(f"{rows:,} rows", refresh=False)
        self._bar.update(position - self._bar.n)
