"""Load click and access logs into PostgreSQL: fast, exactly once, at constant memory."""

from fastclick.errors import DatabaseError, FastclickError, InputError, LoadError, UsageError

# Lazy, so that the command's --help does not wait for Arrow and psycopg.
lazy from fastclick.api import load
lazy from fastclick.files.read import read
lazy from fastclick.report import Report
lazy from fastclick.watching import watch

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
