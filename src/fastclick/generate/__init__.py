"""Synthetic logs, a chunk at a time. The same arguments always give the same bytes."""

from fastclick.generate.access import access_log
from fastclick.generate.affiliate import clicks

__all__ = ["access_log", "clicks"]
