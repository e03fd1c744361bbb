"""Refuses a configuration under which the stored models would be ignored or misread."""

import logging

from edge_ht.daemon.config import Config, ConfigError
from edge_ht.daemon.learner import blank_model, read_checkpoint
from edge_ht.daemon.store import Store

logger = logging.getLogger(__name__)


def check_against_store(config: Config, store: Store) -> None:
    """If all is well, the ledger takes the configuration's arrangement of models."""
    stored = store.newest_checkpoints(store.ledger.model_per_key)
    every = " --all" if config.model_per_key else ""
    relearn, reset = f"`edge-ht relearn {config.path}`", f"`edge-ht reset {config.path}{every}`"
    if stored and store.ledger.model_per_key != config.model_per_key:
        had, wants = "one model", "a model for each key"
        if store.ledger.model_per_key:
            had, wants = wants, had
        raise ConfigError(
            f"{store.directory} holds {had}, but {config.path} now asks for {wants}. Change it "
            f"back, or run {relearn} to rebuild from the labelled rows, or {reset} to start again"
        )
    wanted = config.model.get("type")
    if config.fleet.follow:
        stored = []  # whatever the learner publishes is right
    for checkpoint in stored:
        if wanted not in (None, checkpoint.kind):
            raise ConfigError(
                f'the stored model is of type "{checkpoint.kind}", but [model] type is '
                f'"{wanted}". Change it back, or run {relearn} to rebuild it as "{wanted}" from '
                f"its labelled rows, or {reset} to start again"
            )
    store.ledger.model_per_key = config.model_per_key
    arguments = config.model.keys() - {"type"}
    if stored and arguments and (model := read_checkpoint(store, stored[0])) is not None:
        old, new = model.get_params(), blank_model(config.model, model.kind).get_params()
        if changed := sorted(name for name in arguments if old.get(name) != new.get(name)):
            logger.warning(
                "the stored model keeps %s; run %s to rebuild it with the [model] table's",
                ", ".join(f"{name} = {old.get(name)!r}" for name in changed),
                relearn,
            )
