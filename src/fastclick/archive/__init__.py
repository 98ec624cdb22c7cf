"""Moves files that are loaded to a folder or a bucket."""

from fastclick.archive.mover import Archive
from fastclick.archive.originals import InUse

__all__ = ["Archive", "InUse"]
