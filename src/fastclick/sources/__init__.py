"""Finds inputs and hands out their bytes, decompressed and in UTF-8."""

from fastclick.sources.base import Reader, Source
from fastclick.sources.finding import find, patterns_of, total_size

__all__ = ["Reader", "Source", "find", "patterns_of", "total_size"]
