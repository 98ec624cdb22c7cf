"""Reads the ledger for people: runs, files and rejects."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from psycopg.rows import dict_row

from fastclick.postgres import schema
from fastclick.postgres.connection import Connection, connect, friendly_errors, literal, one, storable
from fastclick.postgres.targets import names_of

Row = dict[str, Any]
_PAGE = 2000


@dataclass(frozen=True)
class Scope:
    """Which part of the ledger is meant. What is left out does not narrow it."""

    tables: Sequence[str] = ()
    run: int | None = None
    path: str | None = None


class LedgerView:
    """A database that has no ledger yet reads as an empty one."""

    def __init__(self, connection: Connection, scope: Scope) -> None:
        self._connection = connection
        self._exists = schema.exists(connection)
        self._scope = scope

    def runs(self, limit: int) -> list[Row]:
        return self._rows(
            "SELECT id, command, state AS status, started_at, ended_at, tables, records, rejected, filtered,"
            " bytes_done, bytes_total, extract(epoch FROM coalesce(ended_at, seen_at) - started_at)::float8 AS seconds,"
            " outputs, rules, host, pid, error"
            f" FROM fastclick.run_states WHERE {self._of_runs()} ORDER BY id DESC LIMIT {limit:d}"
        )

    def since_success(self) -> timedelta | None:
        """Since a run last ended well, or a `watch` that is running last showed that it is alive."""
        rows = self._rows(
            "SELECT now() - max(coalesce(ended_at, seen_at)) AS age FROM fastclick.run_states"
            " WHERE (state IN ('ok', 'ok_with_rejects') AND command IN ('load', 'watch')"
            f" OR state = 'running' AND command = 'watch') AND {self._of_runs()}"
        )
        return rows[0]["age"] if rows else None

    def files(self, limit: int) -> list[Row]:
        return self._rows(
            "SELECT path, t.name AS table, settings::json AS set, complete, done AS bytes, records, run, loaded_at,"
            " (SELECT count(*) FROM fastclick.rejects WHERE file = f.id) AS rejected"
            f" FROM fastclick.files f JOIN fastclick.targets t ON t.id = target WHERE {self._of_files()}"
            f" ORDER BY loaded_at DESC, path LIMIT {limit:d}"
        )

    def reject_counts(self) -> list[Row]:
        return self._rows(
            "SELECT t.name AS table, cause AS reason, count(*) AS records"
            f" FROM fastclick.rejects JOIN fastclick.targets t ON t.id = target WHERE {self._of_files()}"
            " GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 1000"
        )

    def rejects(self) -> Iterator[Row]:
        """Those that are there when it starts, in the order of their files' loading, in flat memory."""
        last = self._exists and one(self._connection, "SELECT max(id) FROM fastclick.rejects")
        within = f"r.id <= {last or 0} AND {self._of_files()}"
        for group in self._rows(
            f"SELECT run, path, file, target FROM fastclick.rejects r WHERE {within}"
            " GROUP BY 1, 2, 3, 4 ORDER BY min(id)"
        ):
            file = "file IS NULL" if group["file"] is None else f"file = {literal(group['file'])}"
            same = " AND ".join(f"{name} = {literal(group[name])}" for name in ("run", "path", "target"))
            after = (-1, 0)
            while page := self._rows(
                f"SELECT r.*, t.name AS table FROM fastclick.rejects r JOIN fastclick.targets t ON t.id = target"
                f" WHERE {within} AND {file} AND {same} AND (byte_offset, r.id) > {after}"
                f" ORDER BY byte_offset, r.id LIMIT {_PAGE}"
            ):
                yield from page
                after = (page[-1]["byte_offset"], page[-1]["id"])

    def _rows(self, query: str) -> list[Row]:
        return self._connection.cursor(row_factory=dict_row).execute(query).fetchall() if self._exists else []

    def _of_runs(self) -> str:
        tests = [f"tables && {names_of(self._scope.tables)}"] if self._scope.tables else []
        if self._scope.run is not None:
            tests.append(f"id = {self._scope.run:d}")
        return " AND ".join(tests) or "true"

    def _of_files(self) -> str:
        tests = []
        if self._scope.tables:
            tests.append(
                f"target IN (SELECT id FROM fastclick.targets WHERE name = ANY ({names_of(self._scope.tables)}))"
            )
        if self._scope.run is not None:
            tests.append(f"run = {self._scope.run:d}")
        if self._scope.path is not None:
            tests.append(f"path = {literal(storable(self._connection, self._scope.path))}")
        return " AND ".join(tests) or "true"


@contextmanager
def open_ledger(dsn: str | None, scope: Scope) -> Iterator[LedgerView]:
    with friendly_errors(), connect(dsn) as connection:
        yield LedgerView(connection, scope)


def original_bytes(rejects: Iterable[Row]) -> Iterator[bytes]:
    """Rejects as lines of a file to mend and load: a header, such as a CSV's, stands before those that need it."""
    header = b""
    for reject in rejects:
        if reject["raw"] is not None:
            # The open tags or brackets of a document are left out: its records also load without them.
            if reject["context"] != header and reject["context"].endswith(b"\n"):
                yield (header := reject["context"])
            yield reject["raw"] + b"\n"
