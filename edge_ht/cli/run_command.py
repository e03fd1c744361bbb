"""edge-ht run: the daemon."""

import gc
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from edge_ht.daemon.config import ConfigError, load_config
from edge_ht.daemon.store import Store
from edge_ht.daemon.systemd import log_to_stderr
from edge_ht.errors import EdgeHTError

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", help="a TOML file")


def run(arguments: Namespace) -> int:
    _import_paho_lightly()
    from edge_ht.daemon.loop import Daemon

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


def _import_paho_lightly() -> None:
    """paho imports urllib.request, which holds 2.5 MiB, and uses it only together with PySocks."""
    unused = "urllib.request"
    if unused not in sys.modules and not find_spec("socks"):
        sys.modules[unused] = ModuleType(unused)
        try:
            import_module("paho.mqtt.client")
        finally:
            del sys.modules[unused]  # so that whoever needs it gets the real one
