"""Describes the extension module edge_ht._ffi to cffi."""

import re
from pathlib import Path

from cffi import FFI

SOURCE = Path("csrc")
PARTS = ["scanner", "scoring"]
PUBLIC_HEADERS = [SOURCE / "edge_ht.h", *(SOURCE / part / f"{part}.h" for part in PARTS)]

builder = FFI()
for header in PUBLIC_HEADERS:
    # cffi has no preprocessor, so the public headers use one only for guards and includes.
    builder.cdef(re.sub(r"^#(.*\\\n)*.*$", "", header.read_text(), flags=re.MULTILINE))
builder.set_source(
    "edge_ht._ffi",
    "\n".join(f'#include "{header.relative_to(SOURCE)}"' for header in PUBLIC_HEADERS),
    sources=sorted(str(path) for part in (".", *PARTS) for path in (SOURCE / part).glob("*.c")),
    depends=[str(path) for path in SOURCE.rglob("*.h")],
    include_dirs=[str(SOURCE)],
    # Python's own flags ask for debug information, which doubles the time and memory of a build.
    extra_compile_args=["-g0", *(SOURCE / "flags.txt").read_text().split()],
    libraries=["m"],
    py_limited_api=True,
)
