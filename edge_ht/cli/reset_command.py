"""edge-ht reset: start a daemon's learning again."""

from argparse import ArgumentParser, Namespace

from edge_ht.cli._daemon import add_common, print_replaced, target
from edge_ht.daemon import access, control
from edge_ht.daemon.config import load_config


def add_arguments(parser: ArgumentParser) -> None:
    add_common(parser, every_key=True)


def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    print_replaced(access.change(config, control.Reset(**target(config, arguments))), arguments)
