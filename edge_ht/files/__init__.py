"""Reads CSV, TSV, JSON Lines and ARFF files as people save them."""

from edge_ht.files.columns import Block
from edge_ht.files.options import ReadOptions
from edge_ht.files.reader import Reader, read, read_rows
from edge_ht.files.spreadsheet import spreadsheet_text

__all__ = ["Block", "ReadOptions", "Reader", "read", "read_rows", "spreadsheet_text"]
