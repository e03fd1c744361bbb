"""edge-ht import: start a daemon from a saved model."""

from argparse import ArgumentParser, Namespace

from edge_ht import models
from edge_ht.cli._daemon import add_common, print_replaced, target
from edge_ht.daemon import access, control
from edge_ht.daemon.config import load_config


def add_arguments(parser: ArgumentParser) -> None:
    add_common(parser)
    parser.add_argument("model", help="a file from `eval --save` or `export`")


def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    model = models.load(arguments.model).to_bytes()
    request = control.Import(model=model, **target(config, arguments))
    print_replaced(access.change(config, request), arguments)
