"""Gives each message to the engine, and accounts for it. A bad one costs that message alone."""

import logging
import sqlite3

from edge_ht.daemon.database import StoreError
from edge_ht.daemon.deliveries import fingerprint
from edge_ht.daemon.engine import Engine
from edge_ht.daemon.framing import RESENT, RETAINED, Message
from edge_ht.daemon.inbox import Item
from edge_ht.daemon.link import Link
from edge_ht.payloads import Rejected

logger = logging.getLogger(__name__)

LOG_EVERY = 60.0  # seconds, for each reason
_ROUTINE = ("retained", "redelivered")


class Reception:
    def __init__(self) -> None:
        self._logged: dict[str, float] = {}
        self.received = 0
        """Messages from the broker."""
        self.heard: dict[str, float] = {}
        """When each source last spoke."""

    def messages(self, engine: Engine, link: Link, batch: list[Message], now: float) -> None:
        intake, counters, deliveries = engine.intake, engine.counters, engine.deliveries
        for topic, payload, packet_id, flags in batch:
            mark = None
            try:
                if packet_id:
                    link.hold(packet_id)
                    if link.broker.persistent_session:
                        mark = fingerprint(packet_id, topic, payload or b"")
                if (route := intake.route(topic)) is None:
                    continue
                self.received += 1
                if mark and flags & RESENT and deliveries.is_repeat(mark):
                    mark = None
                    raise Rejected("redelivered")
                self.heard[route.title] = now
                if payload is None:
                    raise Rejected(
                        "model too large" if route.kind == "model" else "payload too large"
                    )
                retained = flags & RETAINED != 0
                if route.kind == "rows":
                    rows, was_array = intake.rows(route, payload)
                    engine.hear(route, rows, was_array, now, retained)
                elif route.kind == "label":
                    engine.hear_label(route, payload, now, retained)
                else:
                    engine.hear_model(route, payload)
                counters.processed += 1
            except Exception as error:
                self._refuse(engine, error, topic, now)
            finally:
                if mark:
                    deliveries.add(mark)
                    if engine.has_taught:
                        deliveries.mark_taught()

    def readings(self, engine: Engine, items: list[Item], now: float) -> None:
        for _, _, route, content in items:
            try:
                if isinstance(content, Rejected):
                    raise content
                self.heard[route.title] = now
                engine.hear(route, *content, now)
                engine.counters.processed += 1
            except Exception as error:
                self._refuse(engine, error, route.title, now)
            engine.keep_alive()

    def _refuse(self, engine: Engine, error: Exception, origin: str, now: float) -> None:
        if isinstance(error, StoreError | sqlite3.Error | OSError | MemoryError):
            raise error  # not the message's fault, so it must not be acknowledged
        reason = error.reason if isinstance(error, Rejected) else "internal error"
        counts = engine.counters.rejected
        counts[reason] = counts.get(reason, 0) + 1
        if now >= self._logged.get(reason, now):
            self._logged[reason] = now + LOG_EVERY
            logger.log(
                logging.DEBUG if reason in _ROUTINE else logging.WARNING,
                "refused a message from %.200r: %s (%d so far)",
                origin,
                reason,
                counts[reason],
                exc_info=None if isinstance(error, Rejected) else error,
            )
