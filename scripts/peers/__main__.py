"""Runs edge_ht, MOA and River on the same rows, and rewrites the tables of docs/performance.md."""

import argparse
import platform
import sys
import time
from importlib.metadata import version

import edge_ht
from edge_ht.bench.machine import cpu_name
from peers import ROOT, anatomy, chart, measures, moa, sections, streams
from peers.docs import replace_table

PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/images/accuracy-and-time.png"
SECTIONS = ["trees", "compact", "forests", "spam", "dicts", "calls", "scaling", "chart"]
SECTIONS += ["budgets", "predictors"]
STREAMS = [*streams.REAL, *streams.GENERATED]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/compare", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--print", action="store_true", help="leave the manual as it is")
    parser.add_argument("--streams", help=f"some of {','.join(STREAMS)}; implies --print")
    parser.add_argument(
        "--recompute-arf",
        action="store_true",
        help="first score MOA's default ARF again and record it, which takes an hour or more",
    )
    parser.add_argument(
        "--arf-seconds",
        type=float,
        default=measures.arf_seconds,
        help="time MOA's default ARF for this long on each stream, not to its end; implies --print",
    )
    arguments = parser.parse_args()
    arguments.names = arguments.streams.split(",") if arguments.streams else STREAMS
    for given, valid in [(arguments.sections, SECTIONS), (arguments.names, STREAMS)]:
        if unknown := set(given) - set(valid):
            parser.error(f"{', '.join(unknown)}: choose from {', '.join(valid)}")
    return arguments


def main():
    arguments = parse_arguments()
    write = not (arguments.print or arguments.streams or arguments.arf_seconds)
    measures.arf_seconds = arguments.arf_seconds
    if arguments.recompute_arf:
        measures.record_arf(sections.real(arguments.names))
    for section in arguments.sections or SECTIONS:
        start = time.monotonic()
        if section not in ("chart", "budgets"):
            for name, text in getattr(sections, section)(arguments.names):
                print(f"{text}\n", flush=True)
                if write:
                    replace_table(PAGE, name, text)
        elif write and section == "budgets":
            anatomy.draw_budgets()
        elif write:
            CHART.parent.mkdir(exist_ok=True)
            chart.draw(streams.REAL, CHART, cpu_name())
        print(f"({section} took {time.monotonic() - start:.0f} s)\n", file=sys.stderr)
    machine = (
        f"Measured on {cpu_name()} ({platform.machine()}) with the `{edge_ht.simd()}` kernel,"
        f" Python {platform.python_version()}, River {version('river')} and the MOA of"
        f" `{moa.PACKAGE}`."
    )
    print(machine)
    if write:
        replace_table(PAGE, "machine", machine)


main()
