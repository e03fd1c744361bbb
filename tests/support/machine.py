"""A machine's /sys and /proc as a folder of files, for the meters and the benchmark."""

import os


class Machine:
    def __init__(self, root, monkeypatch):
        self.root = root
        self.now = 0.0
        monkeypatch.setenv("PATH", f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def write(self, folder, **files):
        """Replaces each file whole, since a meter's thread may be reading it."""
        path = self.root / folder
        path.mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (path / ".new").write_text(f"{value}\n")
            (path / ".new").chmod(0o755)
            (path / ".new").replace(path / name)
        return path

    def board(self, *compatible):
        self.write("proc/device-tree", compatible="\0".join([*compatible, ""]))

    def vcgencmd(self, script):
        self.write("bin", vcgencmd=f"#!/bin/sh\n{script}")
