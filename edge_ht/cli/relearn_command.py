"""edge-ht relearn: rebuild a daemon's model from its labelled rows."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from edge_ht.cli._daemon import add_common, print_replaced, span, target
from edge_ht.daemon import access, control
from edge_ht.daemon.config import load_config
from edge_ht.errors import InputError
from edge_ht.values import label_text


def add_arguments(parser: ArgumentParser) -> None:
    add_common(parser)
    parser.add_argument(
        "--drop",
        action="append",
        default=[],
        nargs=2,
        metavar=("FROM", "TO"),
        help="leave out the rows measured in this span",
    )
    for kind, pair in (("class", _class_pair), ("field", _pair)):
        parser.add_argument(
            f"--rename-{kind}", action="append", default=[], type=pair, metavar="OLD=NEW"
        )
    parser.add_argument("--drop-field", action="append", default=[], metavar="FIELD")
    parser.add_argument("--model", metavar="TYPE", help="default: [model] type, or the stored one")


def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    fields = target(config, arguments)
    fields["every_key"] = arguments.key is None
    if kind := arguments.model:
        if config.model.get("type", kind) != kind:
            raise InputError(f'first set [model] type = "{kind}" in {config.path}')
        fields["model_table"] = {**config.model, "type": kind}
    request = control.Relearn(
        drop_spans=[span(*ends) for ends in arguments.drop],
        class_names=arguments.rename_class,
        field_names=arguments.rename_field,
        drop_fields=arguments.drop_field,
        **fields,
    )
    print_replaced(access.change(config, request), arguments)


def _pair(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not (old and new):
        raise ArgumentTypeError(f"write OLD=NEW, not {text!r}")
    return old, new


def _class_pair(text: str) -> tuple[str, str]:
    old, new = map(label_text, _pair(text))
    if old is None or new is None:
        raise ArgumentTypeError(f"one side of {text!r} means no label")
    return old, new
