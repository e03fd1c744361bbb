"""Test-then-train evaluation, on files and on arrays."""

from edge_ht.evaluation.prequential import Report, evaluate

__all__ = ["Report", "evaluate"]
