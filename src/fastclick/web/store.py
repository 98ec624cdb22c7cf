"""Short-lived access to the page's tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psycopg.rows import dict_row

from fastclick.errors import FastclickError
from fastclick.postgres import privileges, schema
from fastclick.postgres.connection import Connection, connect, transaction
from fastclick.postgres.views import Row

STATEMENT_SECONDS = 15
_TABLES = ("imports", "uploads", "tasks")


class Refusal(FastclickError):
    """A request that cannot be met, with the HTTP status that says why."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def prepare(connection: Connection) -> None:
    schema.ensure(connection)
    needs = ("SELECT", "INSERT", "UPDATE", "DELETE")
    privileges.require(connection, [(need, "TABLE", f"fastclick.{table}") for table in _TABLES for need in needs])


@contextmanager
def session(dsn: str | None) -> Iterator[Connection]:
    """One transaction, in which no statement can hang a page."""
    with connect(dsn) as connection, transaction(connection):
        connection.execute(f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s'; SET LOCAL timezone = 'UTC'")
        yield connection


def rows(connection: Connection, query: str, parameters: Any = None) -> list[Row]:
    return connection.cursor(row_factory=dict_row).execute(query, parameters).fetchall()


def required(found: list[Row], what: str) -> Row:
    if not found:
        raise Refusal(404, f"there is no such {what}")
    return found[0]
