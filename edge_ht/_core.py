"""The C core's entry points. Nothing else imports the extension module."""

from edge_ht._ffi import ffi, lib

__all__ = ["ffi", "lib"]
