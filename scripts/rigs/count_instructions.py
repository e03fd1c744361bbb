"""The Python half of scripts/count-instructions."""

import subprocess
import sys
from pathlib import Path

from peers import ROOT
from peers.docs import replace_table
from peers.tables import COUNT, PERCENT, table

from edge_ht import generators
from edge_ht.models import MODEL_TYPES, create

ROWS = 10_000
MOST_NEON_SHARE = 40  # percent of the scalar kernel's instructions, on aarch64
KINDS = [kind for kind in ("lmht", "compact") if kind in MODEL_TYPES]
CPUS = {"aarch64": "qemu-aarch64 -cpu cortex-a53", "armv7l": "qemu-arm -cpu cortex-a7"}
STREAMS = {
    "rbf, 16 numbers, 4 classes": lambda: generators.rbf(ROWS, features=16, classes=4),
    "hyperplane, 16 numbers, 2 classes": lambda: generators.hyperplane(ROWS, features=16),
    "led, 24 categories, 10 classes": lambda: generators.led(ROWS),
    "waveform, 40 numbers, 3 classes": lambda: generators.waveform(ROWS, irrelevant=19),
    "rbf, 128 numbers, 6 classes": lambda: generators.rbf(ROWS, features=128, classes=6),
}


def configs():
    """Each model's default settings, as C initialisers."""
    settings = [create(kind)._settings().items() for kind in KINDS]
    return ",".join("{" + ",".join(f".{k}={float(v)}" for k, v in s) + "}" for s in settings)


def per_row(work, machine, model, kernel, stream):
    X, y, nominal = stream
    command = [*CPUS[machine].split(), "-plugin", work / "plugin.so", work / machine]
    command += [model, kernel, *X.shape, len(nominal), y.max() + 1]
    rows = X.tobytes() + y.tobytes()
    idle, busy = (
        int(subprocess.check_output([*map(str, command), run], input=rows)) for run in "01"
    )
    return round((busy - idle) / ROWS)


def count(work, write):
    tables, misses = [], []
    for model, kind in enumerate(KINDS):
        rows = {name: [] for name in STREAMS}
        for name, row in rows.items():
            stream = STREAMS[name]()
            for machine in CPUS:
                scalar, neon = (
                    per_row(work, machine, model, k, stream) for k in ("scalar", "neon")
                )
                row += [scalar, neon, 100 * neon / scalar]
            if row[2] > MOST_NEON_SHARE:
                misses.append(f"{kind} on {name}")
        columns = {}
        for machine in CPUS:
            columns |= {f"{machine} scalar": COUNT, f"{machine} NEON": COUNT}
            columns[f"{machine} NEON, % of scalar"] = PERCENT
        tables.append(table(MODEL_TYPES[kind].__name__, columns, rows))
    print(*tables, sep="\n\n")
    if write:
        replace_table(ROOT / "docs/boards.md", "instructions", "\n\n".join(tables))
    if misses:
        sys.exit(f"NEON takes over {MOST_NEON_SHARE} % of scalar: {'; '.join(misses)}")
    print(f"On aarch64, NEON takes at most {MOST_NEON_SHARE} % of the scalar kernel's instructions")


if sys.argv[1] == "configs":
    print(configs())
else:
    count(Path(sys.argv[1]), "--write" in sys.argv)
