"""The edge-ht command.

Each command is a module of this package with `add_arguments(parser)` and `run(arguments)`. Only
the chosen one is imported, which keeps start-up short and the daemon small.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from edge_ht import __version__
from edge_ht.errors import EdgeHTError

COMMANDS = {
    "run": "run the daemon",
    "check": "validate a configuration; try its broker, sensors and meter",
    "status": "show a daemon's counters and recent accuracy",
    "eval": "test-then-train on a file",
    "predict": "label a file with a saved model",
    "inspect": "show a model's tree as text, JSON or Graphviz",
    "bench": "benchmark this device",
    "export": "write a daemon's model or labelled rows to a file",
    "import": "start a daemon from a saved model",
    "rollback": "return a daemon to an earlier model",
    "reset": "start a daemon's learning again",
    "relearn": "rebuild a daemon's model from its labelled rows",
    "label": "teach a span of a daemon's history",
}


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="edge-ht", description="Decision trees that learn from sensor and MQTT streams."
    )
    parser.add_argument("--version", action="version", version=f"edge-ht {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name}_command")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(words)


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and not error.filename2:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        status: int = arguments.run(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again while closing stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (EdgeHTError, OSError) as error:
        print(f"edge-ht: {_message(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
