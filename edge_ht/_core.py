"""The C core's entry points. Nothing else imports the cffi module."""

import os
from typing import Any

from edge_ht import _rows
from edge_ht._ffi import ffi, lib
from edge_ht.errors import InputError, LimitError, ModelFileError

__all__ = ["address_of", "available_simd", "check", "ffi", "lib", "simd", "use_simd"]

_ERRORS: dict[int, type[Exception]] = {
    lib.EHT_TOO_MANY_CLASSES: LimitError,
    lib.EHT_TOO_MANY_FEATURES: LimitError,
    lib.EHT_OVER_BUDGET: LimitError,
    lib.EHT_DAMAGED: ModelFileError,
    lib.EHT_NO_MEMORY: MemoryError,
}


def check(status: int, needed: int = 0) -> None:
    """Raise the error that a status stands for."""
    if status == lib.EHT_OK:
        return
    message = ffi.string(lib.eht_status_text(status)).decode()
    if status == lib.EHT_OVER_BUDGET:
        message += f" for this many features and classes: the minimum is {needed}"
    raise _ERRORS.get(status, InputError)(message)


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def simd() -> str:
    """Name the kernel in use: "avx2", "neon" or "scalar"."""
    return str(ffi.string(lib.eht_simd()).decode())


def available_simd() -> list[str]:
    """Name the kernels that this CPU can run, best first."""
    names: list[str] = []
    while name := lib.eht_simd_available(len(names)):
        names.append(ffi.string(name).decode())
    return names


def use_simd(name: str) -> None:
    """Switch every model to a kernel. Results stay the same, bit for bit."""
    if lib.eht_simd_use(name.encode()) != lib.EHT_OK:
        choices = " or ".join(available_simd())
        raise InputError(f"EDGE_HT_SIMD: this CPU has no {name!r} kernel; choose {choices}")


_FOR_ROWS = "eht_run", "eht_word_key", "eht_summarize", "eht_category"
_rows.connect(*(address_of(ffi.addressof(lib, name)) for name in _FOR_ROWS))
if forced := os.environ.get("EDGE_HT_SIMD"):
    use_simd(forced.lower())
