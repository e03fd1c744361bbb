"""A model's trees, and its reasons for an answer, in the user's own names and units."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from edge_ht._core import check, ffi, lib
from edge_ht.display import shown
from edge_ht.models.batch import single_row
from edge_ht.models.engine import Engine
from edge_ht.models.names import row_value
from edge_ht.models.trees import LEAF_STATES

SHOWN_FEATURES = 5


def list_nodes(engine: Engine, tree: int) -> list[dict[str, Any]]:
    """List nodes in preorder. A test's left child follows it; `right` is the other's index."""
    names = engine.names
    count, n_classes = lib.eht_count_nodes(engine.core, tree), len(names.labels)
    found, weights = ffi.new("eht_node[]", count), ffi.new("double[]", count * n_classes)
    check(lib.eht_list_nodes(engine.core, tree, found, weights))
    numbers, nominals = list(names.numbers), list(names.nominals)
    owner = ffi.new("uint32_t *")
    words = {lib.eht_category(engine.core, i, owner): word for i, word in enumerate(names.words)}
    nodes: list[dict[str, Any]] = []
    waiting: list[dict[str, Any]] = []  # inner nodes whose right child is still to come
    depth = 0
    for index, node in enumerate(found):
        entry: dict[str, Any] = {"depth": depth}
        nodes.append(entry)
        if node.kind == lib.EHT_NODE_LEAF:
            row = weights[index * n_classes : (index + 1) * n_classes]
            entry["state"] = LEAF_STATES[node.state]
            entry["weights"] = [[k, w] for k, w in zip(names.labels, row, strict=True) if w]
            if waiting:
                parent = waiting.pop()
                parent["right"], depth = index + 1, parent["depth"] + 1
            continue
        if node.kind == lib.EHT_NODE_NOMINAL:
            word = words[node.value]
            entry |= {
                "feature": nominals[node.feature],
                "equals": node.value if word is None else word,
            }
        else:
            above = node.value if math.isfinite(node.value) else None
            entry |= {"feature": numbers[node.feature], "above": above}
        entry["missing"] = "right" if node.missing_right else "left"
        waiting.append(entry)
        depth += 1
    return nodes


def feature_text(name: Any) -> str:
    return f"x[{name}]" if isinstance(name, int | float) else shown(name)


def value_text(value: Any) -> str:
    return number_text(value) if isinstance(value, float) else shown(value)


def number_text(value: float) -> str:
    """Keep digits after the point even under a large offset, such as a meter reading's."""
    whole_digits = len(f"{abs(value):.0f}")
    return f"{value:.{min(max(5, whole_digits + 3), 15)}g}"


def condition(node: Mapping[str, Any], right: bool) -> str:
    """Say what is true of the rows that take one side of an inner node."""
    name = feature_text(node["feature"])
    if "equals" in node:
        return f"{name} {'=' if right else '!='} {value_text(node['equals'])}"
    if node["above"] is None:
        return f"{name} is {'missing' if right else 'present'}"
    return f"{name} {'>' if right else '<='} {number_text(node['above'])}"


class Explanation(dict[str, Any]):
    """Plain data that prints as a short report.

    `predictors` and `features` give evidence in bits for `label` against `rival`, the next
    likeliest label; each bit doubles the odds. `features` is the leaf's naive Bayes view.
    """

    def __str__(self) -> str:
        if self["label"] is None:
            return "No label has been learned yet."
        lines = [f"{shown(self['label'])} ({self['confidence']:.1%})"]
        if self["unfamiliar"] is not None:
            lines[0] += f", unfamiliar {self['unfamiliar']:.2f}"
        lines.append("Path:" if self["tree"] is None else f"Path in tree {self['tree']}:")
        lines += [f"  {step}" for step in self["path"] or ["the root"]]
        if self["rival"] is not None:
            lines.append(f"Evidence against {shown(self['rival'])}, in bits:")
            lines += [f"  {bits:+7.2f}  {name}" for name, bits in self["predictors"].items()]
        if self["features"]:
            lines.append("Features that weighed most:")
            lines += [
                f"  {item['bits']:+7.2f}  {feature_text(item['name'])} "
                + ("is missing" if item["value"] is None else f"= {value_text(item['value'])}")
                for item in self["features"][:SHOWN_FEATURES]
            ]
        return "\n".join(lines)


def _value_in(x: Mapping[Any, Any], name: Any) -> float | str | None:
    value = row_value(name, x.get(name))
    return value if isinstance(value, str) or math.isfinite(value) else None


def _path(nodes: Sequence[Mapping[str, Any]], leaf: int, x: Mapping[Any, Any]) -> list[str]:
    path, index = [], 0
    while index != leaf:
        node = nodes[index]
        right = leaf >= node["right"]
        step = condition(node, right)
        if node.get("above") is not None and not isinstance(_value_in(x, node["feature"]), float):
            step = f"{feature_text(node['feature'])} is missing, taken as {step}"
        path.append(step)
        index = node["right"] if right else index + 1
    return path


def explain(
    engine: Engine,
    x: Mapping[Any, Any],
    answer: tuple[Any, dict[Any, float], float | None],
    predictors: Sequence[str],
) -> Explanation:
    """A forest is explained by the first of its trees that agrees with the vote."""
    names = engine.names
    label, probabilities, unfamiliar = answer
    features = [*names.numbers, *names.nominals]
    batch = single_row(names, x)
    standing = [t for t in range(engine.summary().n_trees) if lib.eht_count_nodes(engine.core, t)]
    for tree in standing:
        bits = ffi.new("float[]", len(features))
        reasons = ffi.new("eht_reasons *", {"features": bits})
        check(lib.eht_explain(engine.core, batch.rows, tree, reasons))
        if reasons.answer == names.classes.get(label, -1):
            break
    weighed = [
        {"name": name, "value": _value_in(x, name), "bits": weight}
        for name, weight in zip(features, bits, strict=True)
        if weight
    ]
    return Explanation(
        label=label,
        confidence=probabilities.get(label),
        unfamiliar=unfamiliar,
        rival=names.labels[reasons.rival] if reasons.rival >= 0 else None,
        tree=tree if "n_trees" in engine.arguments else None,
        path=_path(list_nodes(engine, tree), reasons.leaf, x),
        predictors={
            name: bits for name, bits in zip(predictors, reasons.predictors, strict=False) if bits
        },
        features=sorted(weighed, key=lambda item: -abs(item["bits"])),
    )
