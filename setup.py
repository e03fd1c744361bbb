"""Compiles the C core; everything else is in pyproject.toml."""

from setuptools import Extension, setup

setup(
    cffi_modules=["csrc/build_ffi.py:builder"],
    ext_modules=[
        Extension(
            "edge_ht._rows",
            ["csrc/python/rows.c", "csrc/python/factorize.c"],
            include_dirs=["csrc"],
            depends=["csrc/edge_ht.h"],
            define_macros=[("Py_LIMITED_API", "0x030A0000")],
            extra_compile_args=["-O2", "-fvisibility=hidden"],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
