"""Repeats the experiments of the three papers, and rewrites the tables of docs/papers.md."""

import argparse
import time

from peers import ROOT
from peers.docs import replace_table

from reproduce import arf, gaht, lmht

PAGE = ROOT / "docs/papers.md"
SECTIONS = {
    "arf": arf.immediate,
    "arf-splits": arf.splits,
    "arf-delayed": arf.delayed,
    "arf-variants": arf.variants,
    "arf-sweep": arf.sweep,
    "lmht-tree": lmht.tree,
    "lmht-forest": lmht.forest,
    "lmht-parts": lmht.parts,
    "lmht-threads": lmht.threads,
    "gaht": gaht.against_moa,
    "gaht-energy": gaht.energy,
}

parser = argparse.ArgumentParser(prog="scripts/papers", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
parser.add_argument("--print", action="store_true", help="leave the manual as it is")
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(SECTIONS):
    parser.error(f"{', '.join(unknown)}: choose from {', '.join(SECTIONS)}")
for section in arguments.sections or SECTIONS:
    start = time.monotonic()
    for name, text in SECTIONS[section]():
        print(f"{text}\n")
        if not arguments.print:
            replace_table(PAGE, name, text)
    print(f"({section} took {time.monotonic() - start:.0f} s)\n", flush=True)
