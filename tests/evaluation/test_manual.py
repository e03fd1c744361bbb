"""Runs the examples of docs/files.md and docs/evaluation.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
CONFIG = """
name = "office"
[mqtt]
[[source]]
topic = "office/sensors"
[label]
field = "occupied"
"""


@pytest.mark.parametrize("page", ["files.md", "evaluation.md"])
@pytest.mark.parametrize("language", ["sh", "python"])
def test_examples(tmp_path, page, language):
    rows = (f"2024-03-01 10:{i % 60:02},{400 + 500 * (i % 2) + i},{i % 2}\n" for i in range(200))
    (tmp_path / "office.csv").write_text("date,co2,occupied\n" + "".join(rows))
    (tmp_path / "office.toml").write_text(CONFIG)
    examples = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    command = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        [*command, "".join(examples)], cwd=tmp_path, env={**os.environ, "PATH": path}, check=True
    )
