"""The threads of the local sources, and their way into the inbox."""

from collections.abc import Callable

from edge_ht.daemon.config import Config, ConfigError
from edge_ht.daemon.inbox import Inbox
from edge_ht.daemon.intake import Intake
from edge_ht.errors import EdgeHTError
from edge_ht.payloads import Rejected
from edge_ht.sources import LocalConfig, Reading, SourceThread
from edge_ht.values import label_text


class Feed:
    def __init__(self, config: Config, index: int, inbox: Inbox, wake: Callable[[], None]) -> None:
        """Builds the source. Call `attach`, then start the thread."""
        settings = config.source[index]
        assert isinstance(settings, LocalConfig)
        self.settings = settings
        self._inbox = inbox
        self._wake = wake
        self.has_ended = False
        try:
            source = settings.create(config.directory)
        except EdgeHTError as error:
            raise ConfigError(f"{config.path}: source #{index + 1}: {error}") from None
        self.thread = SourceThread(config.titles[index], source, self._deliver)

    def attach(self, config: Config, index: int, intake: Intake) -> None:
        self.route = intake.source_route(index)
        self._reader = intake, self.route, config.label.field or ""  # one step, for the thread

    def _deliver(self, reading: Reading | None) -> None:
        intake, route, label_field = self._reader
        if reading is None:
            self.has_ended = True
            self._wake()
            return
        try:
            if isinstance(reading, Rejected):
                raise reading
            rows, was_array = intake.rows(route, reading)
        except Rejected as refusal:
            self._inbox.put(route, refusal.with_traceback(None), False, self.settings.can_wait)
            return
        can_wait = self.settings.can_wait
        is_labelled = can_wait or any(label_text(row.get(label_field)) for row in rows)
        self._inbox.put(route, (rows, was_array), is_labelled, can_wait)


def plan_feeds(
    config: Config, running: dict[int, Feed], inbox: Inbox, wake: Callable[[], None]
) -> dict[int, Feed]:
    """A feed for each local source, by its index. One whose settings are unchanged runs on."""
    spare = list(running.values())
    feeds = {}
    for index, settings in enumerate(config.source):
        if isinstance(settings, LocalConfig):
            same = next((feed for feed in spare if feed.settings == settings), None)
            if same:
                spare.remove(same)
            feeds[index] = same or Feed(config, index, inbox, wake)
    return feeds
