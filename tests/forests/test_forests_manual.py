import doctest
from pathlib import Path

import pytest

from edge_ht import drift
from edge_ht.models import forests


def test_the_manuals_examples():
    page = Path(__file__).parents[2] / "docs/forests.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False)
    assert attempted
    assert not failed


@pytest.mark.parametrize("module", [drift, forests])
def test_the_docstrings_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
