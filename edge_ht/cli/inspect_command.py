"""edge-ht inspect: a model's tree, or its reasons for one answer."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edge_ht.display import listed, shown
from edge_ht.errors import InputError
from edge_ht.models import Model, drawing, load
from edge_ht.models.inspection import feature_text
from edge_ht.values import Spellings, as_known


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a saved model, or a daemon's .toml configuration"
    )
    parser.add_argument("--key", help="which model, where the daemon keeps one for each key")
    parser.add_argument("--tree", type=int, metavar="N", help="which tree of a forest, from 0")
    parser.add_argument("--depth", type=int, metavar="N", help="draw only this many levels")
    parser.add_argument(
        "--explain",
        metavar="ROW",
        help="""say why a row gets its label, such as '{"co2": 612, "mode": "eco"}'""",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument("--dot", action="store_true", help="print for Graphviz: pipe to dot -Tsvg")


def run(arguments: argparse.Namespace) -> None:
    depth = arguments.depth
    if depth is not None and (depth < 0 or arguments.json):
        raise InputError("--depth must be 0 or more, and applies to text and --dot")
    if arguments.explain is not None and (arguments.dot or (arguments.tree, depth) != (None, None)):
        raise InputError("--explain cannot be combined with --dot, --tree or --depth")
    model = _open(arguments.model, arguments.key)
    if arguments.explain is not None:
        explanation = model.explain_one(_row(model, arguments.explain))
        print(json.dumps(explanation) if arguments.json else explanation)
        return
    report = _report(model, arguments.tree or 0)
    if arguments.json:
        print(json.dumps(report))
        return
    states = "leaf_states" in report
    if arguments.dot:
        print("\n".join(drawing.as_graphviz(report["nodes"], depth, states)))
    else:
        print(
            "\n".join(
                [*_heading(model, report), "", *drawing.as_text(report["nodes"], depth, states)]
            )
        )


def _open(path: Path, key: str | None) -> Model:
    if path.suffix.lower() == ".toml":
        from edge_ht.daemon.access import stored_model

        return stored_model(path, key)
    if key is not None:
        raise InputError(f"--key needs a daemon's .toml configuration, but {path} is one model")
    return load(path)


def _row(model: Model, text: str) -> dict[Any, Any]:
    """Read an object as the daemon reads a message, and a list as a row of an array."""
    from edge_ht.payloads import Rejected, decode

    try:
        given = json.loads(text)
        if isinstance(given, list):
            given = dict(enumerate(given))
        if not isinstance(given, dict):
            raise InputError("--explain takes a JSON object or list")
        words = frozenset(map(str, model.text_features))
        fields = {str(name): value for name, value in given.items()}
        row = decode(fields, "json", verbatim=words)[0][0] if fields else {}
    except (json.JSONDecodeError, RecursionError, Rejected) as error:
        raise InputError(f"--explain: the row cannot be read: {error}") from None
    known, taught = model.feature_names, model.words
    row = dict(zip(as_known(list(row), known), row.values(), strict=True))
    if row and known and row.keys().isdisjoint(known):
        features = listed([feature_text(name) for name in known])
        raise InputError(f"--explain: the row has none of the model's features: {features}")
    return {
        name: Spellings(taught.get(name, ())).of(value) if isinstance(value, str) else value
        for name, value in row.items()
    }


def _report(model: Model, tree: int) -> dict[str, Any]:
    arguments = model.get_params()
    n_trees = arguments.get("n_trees", 1)
    if not 0 <= tree < n_trees:
        raise InputError(f"--tree must be from 0 to {n_trees - 1}, not {tree}")
    nodes = model.nodes(tree)
    report = {
        "type": model.kind,
        # JSON has no infinity.
        "arguments": json.loads(json.dumps(arguments), parse_constant=str),
        "rows_learned": model.rows_learned,
        "model_bytes": model.nbytes,
        "labels": model.labels,
        "features": model.feature_names,
        "trees": n_trees,
        "tree": tree,
        "leaves": (len(nodes) + 1) // 2,
        "depth": max(node["depth"] for node in nodes),
    }
    if hasattr(model, "leaf_states"):
        report["leaf_states"] = model.leaf_states
    return {**report, "nodes": nodes}


def _heading(model: Model, report: dict[str, Any]) -> Iterator[str]:
    yield f"model     {shown(repr(model))}"
    yield f"learned   {report['rows_learned']:,} rows"
    yield f"memory    {report['model_bytes']:,} of {int(model.max_bytes):,} bytes"
    yield f"labels    {listed(report['labels'])}"
    yield f"features  {listed([feature_text(name) for name in report['features']])}"
    if report["trees"] > 1:
        yield f"tree      {report['tree']}, of 0 to {report['trees'] - 1}; --tree chooses another"
    states = ", ".join(f"{n:,} {state}" for state, n in report.get("leaf_states", {}).items())
    yield f"leaves    {report['leaves']:,}" + (f" ({states})" if states else "")
    yield f"depth     {report['depth']:,}"
