"""A tree's nodes, as Model.nodes() lists them, drawn as text or for Graphviz."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edge_ht.display import shown
from edge_ht.models.inspection import condition

Node = Mapping[str, Any]

SHOWN_CLASSES = 3
# Deeper levels are numbered instead, or a chain's drawing would grow with its depth squared.
MOST_INDENTS = 24


def _branches(nodes: Sequence[Node], depth: int | None) -> Iterator[tuple[int, int, str]]:
    """Yield each node but the root, down to `depth`, with its parent and the way from there."""
    parents: dict[int, int] = {}
    for index, node in enumerate(nodes):
        if "right" in node:
            parents[index + 1] = parents[node["right"]] = index
        if index and (depth is None or node["depth"] <= depth):
            parent = nodes[parents[index]]
            side = "right" if index == parent["right"] else "left"
            way = condition(parent, side == "right")
            if parent.get("above") is not None and parent["missing"] == side:
                way += " or missing"
            yield index, parents[index], way


def _percent(share: float) -> str:
    return "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _leaf_text(leaf: Node, states: bool) -> str:
    weights = sorted(leaf["weights"], key=lambda pair: -pair[1])
    total = sum(weight for _, weight in weights)
    shares = ", ".join(f"{shown(k)} ({_percent(w / total)})" for k, w in weights[:SHOWN_CLASSES])
    text = f"{shares}; weight {total:,.0f}" if total else "nothing learned"
    return f"{text} [{leaf['state']}]" if states else text


def _ending(node: Node, depth: int | None, states: bool) -> str:
    """What stands where a branch ends; nothing if it goes on."""
    if "weights" in node:
        return _leaf_text(node, states)
    return "..." if node["depth"] == depth else ""


def as_text(nodes: Sequence[Node], depth: int | None, states: bool) -> Iterator[str]:
    if ending := _ending(nodes[0], depth, states):
        yield ending
    for index, _, way in _branches(nodes, depth):
        level = nodes[index]["depth"] - 1
        indent = "|  " * min(level, MOST_INDENTS) + (f"({level}) " if level > MOST_INDENTS else "")
        ending = _ending(nodes[index], depth, states)
        yield f"{indent}{way}: {ending}" if ending else indent + way


def _quoted(text: str) -> str:
    """Graphviz reads backslash escapes and HTML entities even inside quotes."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def as_graphviz(nodes: Sequence[Node], depth: int | None, states: bool) -> Iterator[str]:
    def declared(index: int) -> str:
        ending = _ending(nodes[index], depth, states)
        return f"  {index} [{f'label={_quoted(ending)}' if ending else 'shape=point'}]"

    yield from ("digraph tree {", "  node [shape=box, style=rounded]", declared(0))
    for index, parent, way in _branches(nodes, depth):
        yield declared(index)
        yield f"  {parent} -> {index} [label={_quoted(way)}]"
    yield "}"
