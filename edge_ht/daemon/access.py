"""A daemon's state for the command line, whether that daemon is running or stopped."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from edge_ht.daemon import admin, control
from edge_ht.daemon.config import Config, load_config
from edge_ht.daemon.database import InUseError, as_owner
from edge_ht.daemon.engine import Engine
from edge_ht.daemon.learner import Learner, starting_model
from edge_ht.daemon.outlet import Outlet
from edge_ht.daemon.saver import Saver
from edge_ht.daemon.store import Store
from edge_ht.errors import InputError
from edge_ht.models import Model

_START_PATIENCE = 60.0  # seconds


@contextlib.contextmanager
def reading(config: Config) -> Iterator[Store]:
    """The store, with all that a running daemon has learned so far."""
    control.ask(config.state_path, control.Flush())
    with Store(config.state_path, read_only=True) as store:
        yield store


def stored_model(config_path: str | Path, key: str | None = None) -> Model:
    """The model of a configuration's daemon. Where each key has its own, `key` names which."""
    config = load_config(config_path)
    name = admin.model_key(config, key)
    with reading(config) as store:
        if not store.checkpoints(name):
            whose = f"key {name!r} of {config.name}" if name else config.name
            raise InputError(f"{whose} has learned nothing yet: no model in {config.state_path}")
        origin = starting_model(config, store.checkpoints(name)[-1].kind)
        learner = Learner(store, name, origin, config.limits)
        learner.restore()
        return learner.model


def change(config: Config, request: admin.Change) -> control.Reply:
    """Have the daemon do it or, if none is running, do it here."""
    deadline = time.monotonic() + _START_PATIENCE
    while (reply := control.ask(config.state_path, request)) is None:
        try:
            with as_owner(config.state_path), Store(config.state_path) as store:
                engine = Engine(config, store, Outlet())
                reply = admin.perform(engine, request)
                Saver(engine, dict).close()
                return reply
        except InUseError:  # a daemon is starting or stopping
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
    return reply
