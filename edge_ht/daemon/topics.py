"""MQTT topic filters with `{key}` and `{name}` levels, and users' text as a topic level."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import zip_longest

ROOT = "edge_ht"

_WILDCARDS = {"{key}": "([^/]*)", "{name}": "([^/]*)", "+": "[^/]*"}


def is_plain(topic: str) -> bool:
    return bool(topic) and topic.isprintable() and not {"+", "#"} & set(topic)


@lru_cache(maxsize=1024)
def level(text: str) -> str:
    """Text as one topic level. Percent-encoding keeps different texts apart."""
    if text.isalnum():
        return text
    unsafe = "/+#%\\" + ("." if text == "." or ".." in text else "")
    return "".join(
        "".join(f"%{byte:02X}" for byte in character.encode())
        if character in unsafe or not character.isprintable()
        else character
        for character in text
    )


class Pattern:
    """A filter as the configuration gives it."""

    def __init__(self, text: str) -> None:
        shared = re.match(r"\$share/[^/+#]+/", text)
        self.group = shared[0] if shared else ""
        self.levels = text.removeprefix(self.group).split("/")
        literal = self.levels[:-1] if self.levels[-1] == "#" else self.levels
        odd = [part for part in literal if part not in _WILDCARDS and re.search(r"[+#{}]", part)]
        if odd or self.levels == [""] or not text.isprintable() or self.levels.count("{key}") > 1:
            raise ValueError(
                f"{text!r} is no topic filter: `+`, `{{key}}` and `{{name}}` each stand for a "
                "whole level, `{key}` stands once, and `#` stands last"
            )
        self.has_key = "{key}" in literal
        self.has_name = "{name}" in literal
        self.is_open = self.levels[0] == "#" or self.levels[0] in _WILDCARDS
        """Whether the first level is a wildcard."""
        self.filter = "/".join("+" if part in _WILDCARDS else part for part in self.levels)
        self._captured = [part for part in literal if part in ("{key}", "{name}")]
        expression = "/".join(_WILDCARDS.get(part, re.escape(part)) for part in literal)
        if self.levels[-1] == "#":
            expression += "(?:/.*)?" if literal else ".*"
        self._expression = re.compile(expression, re.DOTALL)

    def match(self, topic: str) -> tuple[str | None, list[str]] | None:
        """The key and the names in a topic, or None if it does not match."""
        found = self._expression.fullmatch(topic)
        if not found or (self.is_open and topic.startswith("$")):
            return None
        names = list(found.groups())
        key = names.pop(self._captured.index("{key}")) if self.has_key else None
        return key, names

    def covers(self, other: "Pattern") -> bool:
        """Whether every topic that matches `other` matches this too."""
        own, others = self.filter.split("/"), other.filter.split("/")
        return _overlap(own, others) and _cover(own, others) == own

    def without_key(self, topic: str) -> str:
        """A matching topic, less the level that holds the key."""
        pairs = zip_longest(topic.split("/"), self.levels)
        return "/".join(part for part, role in pairs if part is not None and role != "{key}")

    def topic_for(self, key: str | None) -> str | None:
        """The one topic that matches with this key, if there is just one."""
        if self.has_key and (key is None or "/" in key):
            return None
        topic = "/".join(key or "" if part == "{key}" else part for part in self.levels)
        return topic if is_plain(topic) and not self.has_name else None


def subscriptions(patterns: Iterable[Pattern]) -> list[str]:
    """Filters that cover the patterns and do not overlap.

    A broker may deliver a message once for each filter that it matches, and nothing would tell
    that copy from a sensor's honest repeat.
    """
    merged: list[tuple[str, list[str]]] = []
    for pattern in patterns:
        group, levels = pattern.group, pattern.filter.split("/")
        while other := next((other for other in merged if _overlap(levels, other[1])), None):
            merged.remove(other)
            if other[0] != group:
                raise ValueError(
                    f"{group}{pattern.filter} overlaps {other[0]}{'/'.join(other[1])}, "
                    "but they are not in the same shared subscription"
                )
            levels = _cover(levels, other[1])
        merged.append((group, levels))
    return [group + "/".join(levels) for group, levels in merged]


def _overlap(first: list[str], second: list[str]) -> bool:
    if first[0].startswith("$") != second[0].startswith("$"):
        return False
    for one, other in zip_longest(first, second):
        if "#" in (one, other):
            return True
        if None in (one, other) or (one != other and "+" not in (one, other)):
            return False
    return True


def _cover(first: list[str], second: list[str]) -> list[str]:
    levels: list[str] = []
    for one, other in zip_longest(first, second):
        if "#" in (one, other):
            return [*levels, "#"]
        levels.append(one if one == other else "+")
    return levels
