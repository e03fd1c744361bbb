"""A thread for each source, so that a slow or broken one delays nothing else."""

import logging
import threading
from collections.abc import Callable

from edge_ht.errors import EdgeHTError
from edge_ht.payloads import Rejected
from edge_ht.sources.base import Reading, Source

logger = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.25
LAST_RETRY_SECONDS = 10.0


class SourceThread(threading.Thread):
    """Hands each reading to `deliver`, on this thread, and then None if the input ends.

    A source that fails is counted as one refused reading and started again, for ever.
    """

    def __init__(self, title: str, source: Source, deliver: Callable[[Reading | None], None]):
        super().__init__(name=title, daemon=True)  # a read stuck in a driver must not block exit
        self._source = source
        self._deliver = deliver
        self._stopping = threading.Event()
        self.error: str | None = None
        """Why the source is not working at present."""

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        pause = FIRST_RETRY_SECONDS
        logged = None
        while not self._stopping.is_set():
            try:
                for reading in self._source.readings(self._stopping):
                    if self._stopping.is_set():
                        return
                    self.error, pause = None, FIRST_RETRY_SECONDS
                    self._deliver(reading)
            except Exception as error:
                expected = isinstance(error, OSError | EdgeHTError)
                self.error = str(error) if expected else repr(error)
                if self.error != logged:
                    logged = self.error
                    logger.warning("%s: %s; trying again", self.name, logged, exc_info=not expected)
                self._deliver(Rejected("source failed"))
                # A polled sensor is never asked faster than its owner chose, short of a long wait.
                interval = min(getattr(self._source, "interval", 0.0), LAST_RETRY_SECONDS)
                self._stopping.wait(max(pause, interval))
                pause = min(2 * pause, LAST_RETRY_SECONDS)
            else:
                if not self._stopping.is_set():
                    self._deliver(None)
                return
