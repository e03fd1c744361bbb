"""A Hoeffding tree with GAHT's leaf states, written to be read: doubles, dicts and recursion.

Rows are complete dicts of numbers and words. With the default thresholds it is a plain Hoeffding
tree. Each leaf keeps its rows, and works out its statistics anew whenever it tries to split.
"""

import math
from collections import Counter
from statistics import NormalDist, fmean


def entropy(weights):
    total = sum(weights)
    return -sum(w / total * math.log2(w / total) for w in weights if w > 0)


def gain(counts, shares_right):
    right = [counts[y] * share for y, share in shares_right.items()]
    left = [counts[y] * (1 - share) for y, share in shares_right.items()]
    part = sum(right) / counts.total()
    if not 0.01 < part < 0.99:
        return 0
    return entropy(counts.values()) - part * entropy(right) - (1 - part) * entropy(left)


def share_right(values, test):
    """Words are counted. Numbers are taken to be normal between their extremes."""
    if isinstance(test, str):
        return values.count(test) / len(values)
    if not min(values) <= test < max(values):
        return float(test < min(values))
    mean = fmean(values)
    return 1 - NormalDist(mean, math.sqrt(fmean((v - mean) ** 2 for v in values))).cdf(test)


def best_test(rows, counts, feature):
    values = [x[feature] for x, _ in rows]
    if isinstance(values[0], str):
        tests = sorted(set(values))
    else:
        tests = [min(values) + (max(values) - min(values)) * i / 11 for i in range(1, 11)]
    by_class = {label: [x[feature] for x, y in rows if y == label] for label in counts}
    shares = {test: {y: share_right(by_class[y], test) for y in counts} for test in tests}
    best = max(tests, key=lambda test: gain(counts, shares[test]))
    return gain(counts, shares[best]), feature, best, shares[best]


class Node:
    def __init__(self, born, inherited):
        self.born, self.inherited = born, inherited
        self.rows, self.children = [], None


class ReferenceTree:
    def __init__(self, grace_period, delta, tau, deactivate_threshold=0, grow_fast_threshold=1e99):
        self.grace_period, self.delta, self.tau = grace_period, delta, tau
        self.quiet, self.busy = deactivate_threshold, grow_fast_threshold
        self.root, self.n_rows, self.n_leaves = Node(0, {}), 0, 1

    def learn_one(self, x, y):
        node = self.root
        while node.children:
            value = x[node.feature]
            node = node.children[value == node.test if type(value) is str else value > node.test]
        node.rows.append((x, y))
        self.n_rows += 1
        if len(node.rows) % self.grace_period == 0:
            self.try_split(node)

    def try_split(self, leaf):
        counts = Counter(y for _, y in leaf.rows)
        fraction = len(leaf.rows) / ((self.n_rows - leaf.born) / self.n_leaves)
        if len(counts) < 2 or fraction < self.quiet:
            return
        ranked = sorted((best_test(leaf.rows, counts, f) for f in leaf.rows[0][0]), reverse=True)
        merit, feature, test, shares = ranked[0]
        rival = 0 if fraction > self.busy else ranked[1][0]
        evidence = sum(leaf.inherited.values()) + len(leaf.rows)
        bound = math.log2(len(counts)) * math.sqrt(math.log(1 / self.delta) / (2 * evidence))
        if merit > 0 and (merit - rival > bound or bound < self.tau):
            # A class that the leaf inherited but never saw is dealt evenly.
            weights = {**leaf.inherited, **counts}
            right = {y: weight * shares.get(y, 0.5) for y, weight in weights.items()}
            left = {y: weight - right[y] for y, weight in weights.items()}
            leaf.children = Node(self.n_rows, left), Node(self.n_rows, right)
            leaf.feature, leaf.test = feature, test
            self.n_leaves += 1

    def tests(self, node=None):
        """In preorder: (feature, threshold or word) for an inner node, and None for a leaf."""
        node = node or self.root
        if not node.children:
            return [None]
        return [
            (node.feature, node.test),
            *self.tests(node.children[0]),
            *self.tests(node.children[1]),
        ]
