"""The parts of scripts/papers: a module for each paper, and what they share."""

from peers import ROOT

CACHE = ROOT / ".cache/papers"
