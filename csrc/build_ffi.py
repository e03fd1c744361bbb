"""Describes the extension module edge_ht._ffi to cffi."""

import re
from pathlib import Path

from cffi import FFI

SOURCE = Path("csrc")
PUBLIC_HEADERS = [SOURCE / "edge_ht.h", *SOURCE.glob("scanner/scanner.h")]

builder = FFI()
for header in PUBLIC_HEADERS:
    # cffi has no preprocessor, so the public headers use one only for guards and includes.
    builder.cdef(re.sub(r"^#(.*\\\n)*.*$", "", header.read_text(), flags=re.MULTILINE))
builder.set_source(
    "edge_ht._ffi",
    "\n".join(f'#include "{header.relative_to(SOURCE)}"' for header in PUBLIC_HEADERS),
    sources=sorted(str(path) for path in [*SOURCE.glob("*.c"), *SOURCE.glob("scanner/*.c")]),
    depends=[str(path) for path in SOURCE.rglob("*.h")],
    include_dirs=[str(SOURCE)],
    extra_compile_args=(SOURCE / "flags.txt").read_text().split(),
    py_limited_api=True,
)
