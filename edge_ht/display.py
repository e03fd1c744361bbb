"""Names, lists and tables as the commands print them."""

from collections.abc import Iterable, Sequence


def shown(value: object) -> str:
    """A user's name, label or word as one line that cannot steer a terminal."""
    text = str(value)
    return text if text.isprintable() and text.strip() == text != "" else repr(text)


def listed(names: Iterable[object], most: int = 12) -> str:
    texts = list(names)
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return (", ".join(map(shown, texts[:most])) or "none") + more


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines: the first column to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
