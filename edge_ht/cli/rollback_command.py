"""edge-ht rollback: return a daemon to an earlier model."""

import json
import time
from argparse import ArgumentParser, Namespace

from edge_ht.cli._daemon import add_common, moment, print_replaced, target
from edge_ht.daemon import access, control
from edge_ht.daemon.admin import model_key
from edge_ht.daemon.config import Config, load_config


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "With no option it returns to the last checkpoint that holds another model."
    add_common(parser, every_key=True)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--to", metavar="TIME", help="undo all since a time, or an age such as 4h")
    choice.add_argument("--checkpoint", type=int, metavar="N", help="return to this checkpoint")
    choice.add_argument("--list", action="store_true", help="show the checkpoints; change nothing")


def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    if arguments.list:
        _list(config, arguments)
        return
    to = None if arguments.to is None else moment(arguments.to)
    request = control.Rollback(to=to, checkpoint=arguments.checkpoint, **target(config, arguments))
    print_replaced(access.change(config, request), arguments)


def _list(config: Config, arguments: Namespace) -> None:
    with access.reading(config) as store:
        checkpoints = store.checkpoints(model_key(config, arguments.key))
    if arguments.json:
        listed = [
            {
                "id": c.id,
                "time": c.wall,
                "type": c.kind,
                "rows_learned": c.rows_learned,
                "reason": c.reason,
            }
            for c in checkpoints
        ]
        print(json.dumps({"checkpoints": listed}))
        return
    print(f"{'checkpoint':>10}  {'time':<19}  {'rows':>11}  {'type':<11}  reason")
    for c in checkpoints:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(c.wall))
        print(f"{c.id:>10}  {when}  {c.rows_learned:>11,}  {c.kind:<11}  {c.reason}")
