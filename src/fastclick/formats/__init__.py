"""Recognises an input's format by its content, and makes the parser for it."""

from fastclick._core import field_key
from fastclick.formats.detect import detect
from fastclick.formats.format import Format, NeedMore
from fastclick.formats.xml import declared_encoding

__all__ = ["Format", "NeedMore", "declared_encoding", "detect", "field_key"]
