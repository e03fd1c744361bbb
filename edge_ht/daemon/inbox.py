"""The bounded queue between local sources' threads and the daemon's loop."""

import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from edge_ht.daemon.intake import Route
from edge_ht.payloads import Rejected, Row

MAX_READINGS = 2048
MAX_VALUES = 32_768


class Item(NamedTuple):
    number: int
    size: int
    route: Route
    content: tuple[list[Row], bool] | Rejected


class Inbox:
    """When it is full, the oldest unlabelled reading gives way; a labelled one only to none."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._room = threading.Condition()
        self._labelled: deque[Item] = deque()
        self._unlabelled: deque[Item] = deque()
        self._patient: deque[Item] = deque()
        """From sources that can wait. These are never shed."""
        self._values = 0
        self._is_closed = False
        self._received = 0
        self._dropped = 0

    def put(
        self,
        route: Route,
        content: tuple[list[Row], bool] | Rejected,
        is_labelled: bool,
        can_wait: bool,
    ) -> None:
        size = 1 if isinstance(content, Rejected) else sum(map(len, content[0]))
        with self._room:
            # Half is left for the sources that cannot wait.
            while can_wait and not self._is_closed and not self._fits(size, 0.5):
                self._room.wait()
            if self._is_closed:
                return
            self._received += 1
            while not self._fits(size) and self._unlabelled:
                self._values -= self._unlabelled.popleft().size
                self._dropped += 1
            if not self._fits(size):
                self._dropped += 1
                return
            was_empty = not len(self)
            queue = self._labelled if is_labelled else self._unlabelled
            (self._patient if can_wait else queue).append(
                Item(self._received, size, route, content)
            )
            self._values += size
        if was_empty:
            self._wake()

    def take(self) -> list[Item]:
        """Everything, in order of arrival."""
        with self._room:
            queues = (self._labelled, self._unlabelled, self._patient)
            items = sorted(item for queue in queues for item in queue)
            for queue in queues:
                queue.clear()
            self._values = 0
            self._room.notify_all()
        return items

    def counts(self) -> tuple[int, int, int]:
        """Readings received, dropped and queued, at one instant."""
        with self._room:
            return self._received, self._dropped, len(self)

    def close(self) -> None:
        with self._room:
            self._is_closed = True
            self._room.notify_all()

    def __len__(self) -> int:
        return len(self._labelled) + len(self._unlabelled) + len(self._patient)

    def _fits(self, size: int, share: float = 1.0) -> bool:
        has_room = len(self) < share * MAX_READINGS and self._values + size <= share * MAX_VALUES
        return has_room or not len(self)
