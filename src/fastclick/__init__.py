"""Load click and access logs into PostgreSQL: fast, exactly once, at constant memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastclick.errors import DatabaseError, FastclickError, InputError, LoadError, UsageError

if TYPE_CHECKING:
    from fastclick.api import load
    from fastclick.files.read import read
    from fastclick.report import Report
    from fastclick.watching import watch

__all__ = [
    "DatabaseError",
    "FastclickError",
    "InputError",
    "LoadError",
    "Report",
    "UsageError",
    "load",
    "read",
    "watch",
]

# Imported on first use, so that the command's --help does not wait for Arrow and psycopg.
_HOMES = {"load": "api", "read": "files.read", "Report": "report", "watch": "watching"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastclick' has no attribute {name!r}")
    return getattr(import_module(f"fastclick.{_HOMES[name]}"), name)
