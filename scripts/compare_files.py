"""Times `edge-ht eval` against MOA's EvaluatePrequential: whole processes, file to result.

    .venv/bin/python scripts/compare_files.py [--write]

Needs Java, and EDGE_HT_DATA for Covertype. Both programs read the same file from the page cache
and may use every core. MOA is timed on ARFF, the format that it is built around.
"""

import argparse
import compileall
import json
import lzma
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import msgspec
from peers import docs, moa, streams

from edge_ht import generators

PAGE = Path(__file__).parent.parent / "docs" / "files.md"
EDGE_HT = Path(sys.executable).with_name("edge-ht")
ROWS = 1_000_000
GENERATED = ["rbf", "random_tree", "agrawal", "led", "sea"]


def write_covertype(path):
    with lzma.open(streams.data_file("covertype")) as packed, path.open("wb") as file:
        shutil.copyfileobj(packed, file)
    return ["numeric"] * 10 + ["{0,1}"] * 44 + ["{1,2,3,4,5,6,7}"]


def write_generated(path, name):
    """Numbers have all their digits, as MOA's WriteStreamToARFFFile writes them."""
    X, y, nominal = getattr(generators, name)(ROWS)
    columns = [x.astype(int) if i in nominal else x for i, x in enumerate(X.T)] + [y]
    with path.open("wb") as file:
        file.write(",".join([*(f"x{i}" for i in range(X.shape[1])), "class\n"]).encode())
        for start in range(0, ROWS, 100_000):
            rows = list(zip(*(x[start : start + 100_000].tolist() for x in columns), strict=True))
            file.write(msgspec.json.encode(rows)[2:-2].replace(b"],[", b"\n") + b"\n")
    return [
        "numeric" if x.dtype.kind == "f" else f"{{{','.join(map(str, range(x.max() + 1)))}}}"
        for x in columns
    ]


def write_arff(csv, kinds):
    path = csv.with_suffix(".arff")
    with csv.open() as rows, path.open("w") as file:
        names = next(rows).strip().split(",")
        attributes = (f"@attribute {n} {kind}\n" for n, kind in zip(names, kinds, strict=True))
        file.writelines(["@relation stream\n", *attributes, "@data\n"])
        shutil.copyfileobj(rows, file)
    return path


def timed(command, repeats):
    """The median seconds from start to exit, the CPU seconds of a run, and the last output."""
    runs, before = [], resource.getrusage(resource.RUSAGE_CHILDREN)
    for _ in range(repeats):
        started = time.perf_counter()
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        runs.append(time.perf_counter() - started)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return median(runs), cpu / repeats, output


def run_ours(path, repeats):
    seconds, cpu, output = timed([EDGE_HT, "eval", path, "--model", "lmht", "--json"], repeats)
    return seconds, cpu, json.loads(output)


def run_moa(path, repeats):
    task = f"EvaluatePrequential -l {moa.TREE} -s (ArffFileStream -f {path}) -f 10000000"
    task += " -e BasicClassificationPerformanceEvaluator"
    seconds, cpu, output = timed(["java", "-cp", moa.jar(), "moa.DoTask", task], repeats)
    names, values = (line.split(",") for line in output.strip().splitlines()[-2:])
    result = dict(zip(names, values, strict=True))
    return (
        seconds,
        cpu,
        float(result["classified instances"]),
        float(result["classifications correct (percent)"]),
    )


def compare(folder, names, repeats):
    yield (
        "| File | MB | MOA, s | ARFF, s | CSV, s | Times as fast, ARFF / CSV | In CPU time "
        "| Parser's share of CPU | Accuracy, MOA / ours |"
    )
    yield "|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    ratios = []
    for name in names:
        csv = folder / "stream.csv"
        arff = write_arff(
            csv, write_covertype(csv) if name == "covertype" else write_generated(csv, name)
        )
        os.sync()
        theirs, their_cpu, rows, accuracy = run_moa(arff, repeats)
        on_arff, cpu, report = run_ours(arff, 3 * repeats)
        on_csv, _, csv_report = run_ours(csv, 3 * repeats)
        if not rows == report["rows"] == csv_report["rows"]:
            sys.exit(f"the programs read different numbers of rows from {name}")
        ratios.append((theirs / on_arff, theirs / on_csv, their_cpu / cpu))
        yield (
            f"| {name} | {arff.stat().st_size / 1e6:.0f} | {theirs:.2f} | {on_arff:.3f} | "
            f"{on_csv:.3f} | {ratios[-1][0]:.1f} / {ratios[-1][1]:.1f} | {ratios[-1][2]:.1f} | "
            f"{100 * report['parser_seconds'] / cpu:.0f} % | "
            f"{accuracy:.1f} / {100 * report['accuracy']:.1f} |"
        )
    means = [geometric_mean(column) for column in zip(*ratios, strict=True)]
    yield f"| geometric mean | | | | | **{means[0]:.1f} / {means[1]:.1f}** | {means[2]:.1f} | | |"
    yield f"\nThe load average was {os.getloadavg()[1]:.1f}; above 2, other work shared the cores."


def peak_mib(path):
    """Measured by a small parent, since a child's peak counts the process that it forked from."""
    script = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL);"
    script += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", script, EDGE_HT, "eval", path, "--model", "lmht"]
    return int(subprocess.check_output(command)) / 1024


def scale(folder, repeats):
    yield "| Covertype as CSV | Rows | Seconds | Peak memory, MiB | Of which the model |"
    yield "|---|--:|--:|--:|--:|"
    path = folder / "stream.csv"
    write_covertype(path)
    header, *lines = path.read_bytes().splitlines(keepends=True)
    for title, rows in [
        ("its first rows", lines[:100]),
        ("whole", lines),
        ("ten times", lines * 10),
    ]:
        with path.open("wb") as file:
            file.writelines([header, *rows])
        os.sync()
        seconds, _, report = run_ours(path, repeats)
        yield (
            f"| {title} | {report['rows']:,} | {seconds:.3f} | {peak_mib(path):.0f} | "
            f"{report['model_bytes'] / 2**20:.1f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--streams", default=",".join(["covertype", *GENERATED]))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", action="store_true", help=f"rewrite the tables of {PAGE.name}")
    arguments = parser.parse_args()
    names = arguments.streams.split(",")
    compileall.compile_dir(Path(generators.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as folder:
        tables = {"against-moa": compare(Path(folder), names, arguments.repeats)}
        if "covertype" in names:
            tables["file-length"] = scale(Path(folder), arguments.repeats)
        for name, table in tables.items():
            lines = []
            for line in table:
                print(line, flush=True)
                lines.append(line)
            print()
            if arguments.write:
                docs.replace_table(PAGE, name, "\n".join(lines))


if __name__ == "__main__":
    main()
