"""The examples in the pages on sources. scripts/test-systemd runs getting-started.md's commands."""

import json
import re
import sys
from pathlib import Path

import pytest

from edge_ht.daemon.config import load_config
from edge_ht.payloads import decode

DOCS = Path(__file__).parents[2] / "docs"
SOURCES = (DOCS / "sources.md").read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def load(folder, text):
    (folder / "manual.toml").write_text(text)
    return load_config(folder / "manual.toml")


def test_the_table_of_payloads():
    table = re.findall(r"^\| [^|]+ \| `([^`]+)` \| `(\{[^`]+)` \|$", SOURCES, re.MULTILINE)
    assert len(table) == 10
    for payload, fields in table:
        assert decode(payload.encode())[0] == json.loads(f"[{fields}]")


@pytest.mark.parametrize("block", blocks(SOURCES, "toml"), ids=lambda block: block.split('"')[1])
def test_each_table_is_valid(tmp_path, block):
    config = load(tmp_path, f'name = "manual"\n[mqtt]\n[[source]]\ntopic = "first"\n{block}')
    assert len(config.source) == 1 + block.count("[[source]]")


def test_the_plug_in(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_sources.py").write_text(blocks(SOURCES, "python")[0])
    (tmp_path / "spool" / "letter").mkdir(parents=True)
    table = next(block for block in blocks(SOURCES, "toml") if "Mailbox" in block)
    config = load(tmp_path, 'name = "manual"\n' + table.replace("/var", str(tmp_path)))
    assert config.source[0].create(tmp_path).read() == {"waiting": 1}


def test_the_statestream_source_extends_the_first_file(tmp_path):
    config = load(tmp_path, "".join(blocks((DOCS / "getting-started.md").read_text(), "toml")))
    assert (len(config.source), config.rows.every) == (3, 30)
