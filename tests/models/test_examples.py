"""The examples in the README, the manual's Python page and the models' docstrings."""

import doctest
import importlib
from pathlib import Path

import pytest

pytest.importorskip("river")
pytest.importorskip("sklearn")


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_the_manual(name):
    page = Path(__file__).parents[2] / name
    failed, tried = doctest.testfile(str(page), module_relative=False)
    assert tried > 0 == failed


@pytest.mark.parametrize(
    "module", ["models.trees", "models.compact", "models.forests", "river", "sklearn"]
)
def test_the_docstrings(module):
    failed, tried = doctest.testmod(importlib.import_module(f"edge_ht.{module}"))
    assert tried > 0 == failed
