"""The transaction of one span: its settings, its lock, and the one message that moves the ledger and commits."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psycopg

from fastclick.postgres import feeds, ledger, runs, targets
from fastclick.postgres.connection import Link
from fastclick.postgres.writer import Writer
from fastclick.tables import Rows

_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
# The statistics of a table under load are always stale, and one sequential scan for each row would never end.
# Compiling is never worth it for an index probe, and the cost of a disabled scan would switch it on.
_SETTINGS = (
    "SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL enable_seqscan = off; SET LOCAL jit = off;"
    " SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL max_parallel_workers_per_gather = 0"
)
# A span whose client has vanished must not hold its rows' locks until TCP notices.
_ORPHAN_LIMIT = "SET LOCAL idle_in_transaction_session_timeout = '120s'"


class Reread(NamedTuple):
    """Part of a file is being read again: its rejects go, and so do the rows made of a record that was cut off."""

    entries: Sequence[str]
    offset: int
    rows: Sequence[tuple[str, Rows]] = ()  # for each output, with the entry of its table


class SpanTransaction:
    """Uses nothing that outlives it, so that a pooler in transaction mode works. On a pinned link it is a savepoint."""

    def __init__(self, link: Link, run: int, durable: bool) -> None:
        self.lock = secrets.randbits(63)
        self._connection = link.connection
        self._nested = link.pinned
        self._run = run
        self._durable = durable

    def __enter__(self) -> SpanTransaction:
        if self._nested:
            self._connection.execute(f"SAVEPOINT span; {_SETTINGS}")
            return self
        statements = [_BEGIN, _SETTINGS, _ORPHAN_LIMIT]
        if not self._durable:
            statements.append("SET LOCAL synchronous_commit = off")
        statements.append(f"SELECT pg_advisory_xact_lock({self.lock}), {_alive(self._run)}")
        try:
            self._connection.execute("; ".join(statements))
        except psycopg.Error:
            self._roll_back()
            raise
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self._roll_back()

    def wait(self, lock: int | None) -> None:
        self._connection.execute(_wait(lock))

    def take_back(self, reread: Reread, writer: Writer) -> None:
        rejected_from = ledger.drop_rejects(self._connection, reread.entries, reread.offset)
        if reread.rows:
            writer.retract([None if entry in rejected_from else rows for entry, rows in reread.rows])

    def claim(self, rejects: Sequence[int]) -> None:
        if rejects:
            self._connection.execute(ledger.retried_statement(rejects))

    def commit(
        self,
        after_lock: int | None,
        step: runs.Step,
        tables: Iterable[targets.Target],
        moves: Sequence[ledger.Move],
        sightings: Sequence[ledger.Sighting],
        fed: Sequence[feeds.Feed],
        rejects: Sequence[ledger.StoredReject],
    ) -> None:
        """Spans take turns only on the server, within this message, so a slow network does not line them up."""
        if rejects:
            ledger.store_rejects(self._connection, self._run, rejects)
        statements = [_wait(after_lock), runs.step_statement(self._run, step)]
        if moves:
            statements += [targets.recheck(target) for target in tables]
            statements += ledger.move_statements(moves, self._run)
        if sightings:
            statements.append(ledger.sighting_statement(sightings))
        if fed:
            statements.append(feeds.add_statement(fed, self._run))
        self._connection.execute("; ".join([*statements, "RELEASE span" if self._nested else "COMMIT"]))

    def _roll_back(self) -> None:
        try:
            self._connection.execute("ROLLBACK TO span; RELEASE span" if self._nested else "ROLLBACK")
        except psycopg.Error:
            self._connection.close()


@contextmanager
def one_transaction(link: Link, run: int, keep: bool) -> Iterator[None]:
    """Pins a link, so that every span inside is a savepoint."""
    link.call(lambda connection: connection.execute(f"{_BEGIN}; SELECT {_alive(run)}"))
    link.pinned = True
    try:
        yield
        link.connection.execute("COMMIT" if keep else "ROLLBACK")
    except BaseException:
        with suppress(psycopg.Error):
            link.connection.execute("ROLLBACK")
        raise
    finally:
        link.pinned = False


def _wait(lock: int | None) -> str:
    return "SELECT" if lock is None else f"SELECT pg_advisory_xact_lock_shared({lock})"


def _alive(run: int) -> str:
    return f"pg_advisory_xact_lock_shared({runs.lock_key(run)})"
