"""The header of a Weka ARFF file."""

import re

from edge_ht.errors import InputError
from edge_ht.files.dialect import head_lines
from edge_ht.files.layout import Attribute, Layout, check_column_count, distinct_names
from edge_ht.files.source import Source

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(\w+))"
_VALUE = rf"{_QUOTED}|[^,\s](?:[^,]*[^,\s])?"
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES = {
    **dict.fromkeys(["numeric", "real", "integer"], "numeric"),
    "string": "string",
    "date": "date",
}


def read_arff_head(source: Source) -> Layout:
    """Leaves the source at the first line of data."""
    names: list[str] = []
    attributes: list[Attribute] = []
    while lines := head_lines(source):
        for raw in lines:
            keyword = raw.strip().lower()
            if keyword.startswith(b"@attribute"):
                name, attribute = _attribute(source.decode(raw).strip(), source.where())
                names.append(name)
                attributes.append(attribute)
                check_column_count(len(names), source.where())
            elif keyword and not keyword.startswith((b"%", b"@relation", b"@data")):
                raise InputError(f"{source.where()}: expected @attribute or @data")
            source.advance(len(raw), 1)
            if keyword.startswith(b"@data") and names:
                return Layout(distinct_names(names), _separator(source), attributes=attributes)
    raise InputError(f"{source.name} has no {'@data section' if names else '@attribute'}")


def _attribute(line: str, where: str) -> tuple[str, Attribute]:
    match = re.match(_ATTRIBUTE, line)
    if not match:
        raise InputError(f"{where}: expected @attribute, a name and a type")
    name, values, type = match.groups()
    if values is not None:
        return _unquote(name), Attribute(
            "nominal", tuple(map(_unquote, re.findall(_VALUE, values)))
        )
    if type.lower() not in _TYPES:
        raise InputError(
            f"{where}: attributes of type {type} are not supported; "
            "numeric, nominal, string and date are"
        )
    return _unquote(name), Attribute(_TYPES[type.lower()])


def _unquote(text: str) -> str:
    if len(text) < 2 or text[0] not in "'\"":
        return text
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1]).strip()


def _separator(source: Source) -> str:
    rows = (line.strip() for line in head_lines(source))
    row = next((row for row in rows if row and not row.startswith(b"%")), b"")
    if b"," in row or row.startswith(b"{"):
        return ","
    return "\t" if b"\t" in row else " " if b" " in row else ","
