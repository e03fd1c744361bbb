"""edge-ht run: the daemon."""

import gc
import logging
import os
from argparse import ArgumentParser, Namespace

from edge_ht.daemon.config import ConfigError, load_config
from edge_ht.daemon.loop import Daemon
from edge_ht.daemon.store import Store
from edge_ht.daemon.systemd import log_to_stderr
from edge_ht.errors import EdgeHTError

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", help="a TOML file")


def run(arguments: Namespace) -> int:
    log_to_stderr()
    try:
        config = load_config(arguments.config)
        with Store(config.state_path) as store:
            daemon = Daemon(config, store)
            gc.freeze()  # what exists now lasts, so the collector need not walk it again
            gc.set_threshold(20_000)  # a large message is no sign of garbage
            daemon.run()
    except EdgeHTError as error:
        logger.error("%s", error)
        return os.EX_CONFIG if isinstance(error, ConfigError) else 1
    return 0
