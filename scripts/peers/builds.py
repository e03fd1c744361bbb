"""Builds of edge_ht with one part switched off, to show what that part is worth."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager

from peers import ROOT


@contextmanager
def built_with(flags):
    """A temporary folder that holds the package, compiled with these preprocessor flags."""
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as built:
        for name in ("csrc", "edge_ht"):
            shutil.copytree(ROOT / name, f"{source}/{name}", ignore=shutil.ignore_patterns("*.so"))
        for name in ("setup.py", "pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, source)
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", built]
        subprocess.run([*install, source], env={**os.environ, "CPPFLAGS": flags}, check=True)
        yield built


def call_in(folder, function, **environment):
    """The function's value, in a process that imports edge_ht from the folder."""
    module, name = function.__module__, function.__name__
    code = f"import json, {module}; print(json.dumps({module}.{name}()))"
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "scripts"), **environment}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment)
    return json.loads(output)
