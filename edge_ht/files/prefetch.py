"""Reads ahead on a second thread, so that scanning overlaps learning."""

import threading
from collections.abc import Generator
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")

BLOCKS_ALIVE = 4  # the one in use, and those waiting or being filled


def prefetch(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """The same items. An item is finished with when the next is asked for."""
    ready: SimpleQueue[tuple[T] | BaseException | None] = SimpleQueue()
    permits: SimpleQueue[bool] = SimpleQueue()
    wanted = True

    def produce() -> None:
        try:
            while permits.get() and wanted:
                ready.put((next(items),))
        except StopIteration:
            ready.put(None)
        except BaseException as error:
            ready.put(error)
        finally:
            items.close()

    for _ in range(BLOCKS_ALIVE):
        permits.put(True)
    # A daemon, since it may be waiting on a pipe when the program has given up.
    threading.Thread(target=produce, name="scanner", daemon=True).start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item[0]
            permits.put(True)
    finally:
        wanted = False
        permits.put(False)
