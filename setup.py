"""Builds the native core. FASTCLICK_CHECKED=1 adds address and undefined-behaviour sanitizers."""

import os
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

checked = os.environ.get("FASTCLICK_CHECKED") == "1"
sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if checked else []

core = Extension(
    "fastclick._core",
    ["src/fastclick/_core.pyx"],
    include_dirs=["src/fastclick/native"],
    depends=sorted(glob("src/fastclick/native/**/*.*", recursive=True)),
    extra_compile_args=["-O1", "-g", *sanitizers] if checked else ["-O2", "-g0"],
    extra_link_args=sanitizers,
)

setup(ext_modules=cythonize([core]))
