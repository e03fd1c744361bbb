"""Fixture trees shaped like /sys."""

from pathlib import Path


def write_files(folder, **files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (Path(folder) / name).write_text(f"{text}\n")
    return Path(folder)
