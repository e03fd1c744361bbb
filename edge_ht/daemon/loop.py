"""The one loop that owns the socket, the store, the acknowledgements and the watchdog."""

import contextlib
import logging
import math
import os
import select
import signal
import time
from typing import Any

from edge_ht.daemon import admin, control
from edge_ht.daemon.compatibility import check_against_store
from edge_ht.daemon.config import Config, ConfigError, load_config
from edge_ht.daemon.engine import Engine
from edge_ht.daemon.feeds import Feed, plan_feeds
from edge_ht.daemon.inbox import Inbox
from edge_ht.daemon.link import Link, largest_payload
from edge_ht.daemon.outlet import BrokerOutlet, Outlet, StandardOutput
from edge_ht.daemon.prometheus import Exporter
from edge_ht.daemon.reception import Reception
from edge_ht.daemon.records import LastRun
from edge_ht.daemon.report import Gauges, key_figures, lasting_figures
from edge_ht.daemon.saver import Saver
from edge_ht.daemon.store import Store
from edge_ht.daemon.systemd import Notifier
from edge_ht.energy import EnergyMeter
from edge_ht.errors import EdgeHTError
from edge_ht.models import simd

logger = logging.getLogger(__name__)

MOST_HELD_ACKNOWLEDGEMENTS = 1024
_MODELS_PER_TURN = 8
_PARTING_SECONDS = 2.0


class Daemon:
    config: Config
    engine: Engine
    saver: Saver

    def __init__(self, config: Config, store: Store) -> None:
        self.store = store
        self.notifier = Notifier()
        self._woken, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._signals: set[int] = set()
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _frame: self._signals.add(number))
        store.call_while_busy(self._keep_alive)
        counters = store.ledger.counters
        self._earlier = lasting_figures(config, store.ledger, 0)
        self.gauges = Gauges(EnergyMeter(config.energy).start(), counters.rows)
        self.reception = Reception()
        self.inbox = Inbox(self._wake)
        self.feeds: dict[int, Feed] = {}
        self.link: Link | None = None
        self.exporter: Exporter | None = None
        self._next_models = -math.inf
        self._unsaved = (0, False)
        self._configure(config, None)
        self.listener = control.Listener(store.directory)
        self._listening = self.listener.socket.fileno()

    def _configure(self, config: Config, old: Config | None) -> None:
        """Whatever can fail comes first, so that a bad file leaves the old one in force."""
        store, link, exporter = self.store, self.link, self.exporter
        engine = Engine(config, store, Outlet(), self._keep_alive)
        feeds = plan_feeds(config, self.feeds, self.inbox, self._wake)
        if not old or (config.mqtt, largest_payload(config)) != (old.mqtt, largest_payload(old)):
            own_id = f"edge_ht-{config.name}-{store.ledger.identity}"
            link = Link(config, own_id, self._wake) if config.mqtt else None
        check_against_store(config, store)
        if old:
            engine.context.stopped = engine.context.started
        engine.load()
        if not old or config.prometheus != old.prometheus:
            exporter = Exporter(config.prometheus, config.name) if config.prometheus else None

        if self.exporter and exporter is not self.exporter:
            self.exporter.close()
        if self.link and link is not self.link:
            self.link.acknowledge()
            self.link.say_offline()
            self.link.write()
            self.link.close()
        if old and config.energy != old.energy:
            self.gauges.meter.stop()
            self.gauges.meter = EnergyMeter(config.energy).start()
        for feed in self.feeds.values():
            if feed not in feeds.values():
                feed.thread.stop()
        self.config, self.engine, self.saver = config, engine, Saver(engine, self._last_run)
        self.link, self.exporter, self.feeds = link, exporter, feeds
        self._next_stats = self._next_duty = -math.inf
        self._has_warned = False
        engine.outlet = StandardOutput()
        if link:
            engine.outlet = BrokerOutlet(config, link.publish, self._held_label)
            link.on_session = self._join_session
            if link.is_connected:
                self._join_session(False)
        for index, feed in feeds.items():
            feed.attach(config, index, engine.intake)
            if not feed.thread.ident:
                feed.thread.start()

    def _join_session(self, is_new: bool) -> None:
        assert self.link
        engine, ledger = self.engine, self.store.ledger
        filters = engine.intake.filters
        outdated = [] if is_new else [old for old in ledger.subscriptions if old not in filters]
        if self.link.broker.persistent_session and (is_new or ledger.subscriptions != filters):
            if is_new:
                engine.deliveries.clear()
            ledger.subscriptions = filters + outdated  # until a later commit, when they are gone
            self.saver.attempt(engine.commit)
        self.link.subscribe(filters, outdated)
        ledger.subscriptions = filters
        engine.outlet.connected()
        engine.republish_models()

    def run(self) -> None:
        self.store.ledger.stopped_cleanly = False
        self.saver.attempt(self.engine.commit)
        logger.info("%s: %d rows learned so far", self.config.name, self.engine.rows_learned)
        self.notifier.ready()
        try:
            while not self._is_finished():
                self._turn()
            self.notifier.stopping()
            self._part()
        except BrokenPipeError:  # the reader of standard output has left
            self.saver.close()
            raise
        finally:
            self.listener.close()

    def _is_finished(self) -> bool:
        if self._signals:
            if self._signals - {signal.SIGHUP}:
                return True
            self._signals.clear()
            self._reload()
        if self.link:
            return False
        needed = [feed for feed in self.feeds.values() if feed.route.makes_rows]
        return all(feed.has_ended for feed in needed or self.feeds.values())

    def _turn(self, longest_wait: float = 3600.0) -> None:
        engine, link = self.engine, self.link
        channel: Any = link.socket if link else None
        # Not reading is the push-back: the broker keeps what we cannot yet answer or store.
        is_congested = link is not None and link.is_congested
        takes_input = not (is_congested or (self.saver.problem and self.saver.is_swamped))
        watched: list[Any] = [self._woken, self._listening]
        due = self._next_duty
        if takes_input:
            due = min(due, engine.fleet.next_alarm)
            if channel:
                watched.append(channel)
            if (link and link.has_more) or (self.feeds and len(self.inbox)):
                due = -math.inf
        wait = min(max(due - engine.clock.now(), 0.0), longest_wait)
        ready, _, _ = select.select(watched, (channel,) if is_congested else (), (), wait)

        now, answered = engine.clock.now(), engine.counters.rows
        if self._woken in ready:
            os.read(self._woken, 4096)
            self._next_duty = now
        if takes_input:
            if link and (channel in ready or link.has_more):
                self.reception.messages(engine, link, link.read(), now)
            if self.feeds and len(self.inbox):
                self.reception.readings(engine, self.inbox.take(), now)
            if now >= engine.fleet.next_alarm:
                engine.tick(now)
        if link:
            link.write()
        else:
            engine.outlet.flush()
        if engine.counters.rows != answered:
            self.gauges.latencies.append(engine.clock.now() - now)
        if self._listening in ready:
            self.listener.serve(self._perform)
        elif self._was_routine(now, answered):
            return
        self._do_duties(now)

    def _was_routine(self, now: float, answered: int) -> bool:
        """Whether the turn only answered rows, and so changed nothing that `_do_duties` reads."""
        engine, link = self.engine, self.link
        return (
            now < self._next_duty
            and engine.counters.rows != answered
            and (self.store.backlog, engine.has_taught) == self._unsaved
            and (link is None or not (link.held or link.problem or engine.unpublished))
        )

    def _do_duties(self, now: float) -> None:
        engine, link = self.engine, self.link
        held = len(link.held) if link else 0
        more_will_come = link and link.has_more and held < MOST_HELD_ACKNOWLEDGEMENTS
        self.saver.step(now, broker_waits=held > 0 and not more_will_come)
        if now >= self._next_stats:
            self._publish_stats(now)
        due = min(self._next_stats, self.saver.due, now + self.notifier.ping_interval)
        if link:
            if not engine.has_taught:
                link.acknowledge()
            link.write()
            due = min(due, self._publish_models(link, now))
            if (moment := time.monotonic()) >= link.due:
                link.maintain(moment)
            due = min(due, now + link.due - moment)
        self._next_duty, self._unsaved = due, (self.store.backlog, engine.has_taught)
        self._keep_alive()

    def _publish_models(self, link: Link, now: float) -> float:
        """Returns when to try again. A few at a time, each lot once the last is confirmed."""
        if not (self.engine.unpublished and link.is_connected and link.is_flushed):
            return math.inf
        if now >= self._next_models:
            if not self.engine.publish_models(_MODELS_PER_TURN):
                self._next_models = now + self.config.fleet.publish_every
            link.write()
        return self._next_models

    def _part(self) -> None:
        link = self.link
        for feed in self.feeds.values():
            feed.thread.stop()
        self.inbox.close()
        self.reception.readings(self.engine, self.inbox.take(), self.engine.clock.now())
        self.engine.outlet.flush()
        deadline = time.monotonic() + _PARTING_SECONDS
        if link and link.is_connected:
            self._next_models = self._next_duty = -math.inf
            self._publish_stats(self.engine.clock.now())
            link.say_offline()
            while link.is_connected and not link.is_flushed and time.monotonic() < deadline:
                self._turn(0.05)
        self.store.ledger.stopped_cleanly = True
        self.saver.save()
        if link:
            link.acknowledge()
            link.write()
            link.close()
        self.saver.close()
        logger.info("stopped with %d rows learned", self.engine.rows_learned)

    def _reload(self) -> None:
        self.notifier.reloading()
        old = self.config
        try:
            config = load_config(old.path)
            if (config.name, config.state_path) != (old.name, old.state_path):
                raise ConfigError("a new `name` or `state_dir` needs a restart")
            self.saver.save()
            self._configure(config, old)
            logger.info("reloaded %s", old.path)
        except (EdgeHTError, OSError) as error:
            self.store.ledger.model_per_key = old.model_per_key
            logger.error("the old configuration stays in force: %s", error)
        self.notifier.ready()

    def _perform(self, request: control.Request) -> control.Reply:
        engine = self.engine
        if isinstance(request, control.Flush):
            if engine.has_taught:
                engine.commit()
            return {}
        if isinstance(request, control.Status):
            if engine.has_taught and request.key:
                self.saver.attempt(engine.commit)
            engine.fleet.save_keys()
            return {**self._report(), **key_figures(self.config, self.store, request.key)}
        reply = admin.perform(engine, request)
        logger.info("carried out `%s`", type(request).__name__.lower().removesuffix("span"))
        return reply

    def _publish_stats(self, now: float) -> None:
        for feed in self.feeds.values():
            if not (feed.thread.is_alive() or feed.has_ended or self._signals):
                self.saver.save()
                raise EdgeHTError(f"the thread of source {feed.route.title!r} has died")
        self._next_stats = now + self.config.output.stats_every
        self.gauges.mark(self.engine.counters.rows)
        report = self._report()
        if (mismatch := self.engine.mismatch) and not self._has_warned:
            self._has_warned = True
            logger.warning("%s", mismatch)
        self.engine.outlet.stats(report, self._accuracy)
        if self.exporter:
            self.exporter.update(report)
        summary = f"{report['rows_learned']} rows learned, {report['rows_per_s']:.1f} rows/s"
        self.notifier.status(report["problem"] or summary)

    def _report(self) -> dict[str, Any]:
        engine, earlier = self.engine, self._earlier
        received, _, queued = self._count_inbox()
        engine.gather_counts()
        now = self.store.ledger.now
        heard = self.reception.heard
        problems = {feed.route.title: feed.thread.error for feed in self.feeds.values()}
        titles = self.config.titles + ["label"] * bool(self.config.label.topic)
        return {
            **lasting_figures(self.config, self.store.ledger, engine.rows_learned),
            **self._last_run(whole_run=False),
            "running": True,
            "received": earlier["received"] + self.reception.received + received,
            "queued": queued,
            "problem": self.saver.problem or (self.link and self.link.problem) or engine.mismatch,
            "sources": {
                title: {
                    "seconds_ago": now - heard[title] if title in heard else None,
                    "problem": problems.get(title),
                }
                for title in titles
            },
        }

    def _count_inbox(self) -> tuple[int, int, int]:
        counts = self.inbox.counts()
        self.engine.counters.dropped = self._earlier["dropped"] + counts[1]
        return counts

    def _last_run(self, whole_run: bool = True) -> LastRun:
        engine = self.engine
        if whole_run:
            self._count_inbox()
        return {
            **self.gauges.read(engine.counters.rows, whole_run),
            "model_bytes": engine.fleet.model_bytes,
            "simd": simd(),
            "keys": len(engine.fleet.keys),
            "rows_waiting": engine.rows_waiting,
            "left_out": dict(engine.context.selector.left_out),
        }

    def _accuracy(self, key: str) -> float | None:
        member = self.engine.fleet.members.get(key)
        return member.pipeline.state.score.accuracy if member else None

    def _held_label(self, key: str) -> str | None:
        member = self.engine.fleet.members.get(key)
        return member.pipeline.held_label(self.engine.clock.now()) if member else None

    def _keep_alive(self) -> None:
        self.notifier.ping(time.monotonic())

    def _wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._waker, b"\0")
