"""Connections, and what the server's errors mean for a load."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from fastclick.errors import DatabaseError, Outage, UsageError
from fastclick.options import number_setting

Connection = psycopg.Connection[tuple[Any, ...]]
ServerError = psycopg.Error

# Connection trouble, rollbacks, lack of resources, shutdowns and timeouts.
OUTAGE_STATES = ("08", "40", "53", "57", "55P03", "55006", "25P03", "25P04")
# Every other class that PostgreSQL defines and no row can cause, and an exhausted sequence. What remains is a
# row's fault: bad data, constraints, size limits, and whatever a trigger raises.
FATAL_STATES = (
    "03", "0A", "0B", "0F", "0L", "0P", "0Z", "10", "20", "2200H", "24", "25", "26", "28", "2B", "2D", "2F",
    "34", "38", "39", "3B", "3D", "3F", "42", "55", "58", "72", "F0", "FC", "HV", "XX",
)  # fmt: skip


# What fastclick.expect raises: the ledger has changed, a span's predecessor did not commit, too many rejects.
STALE, OUT_OF_TURN, TOO_MANY_REJECTS = "FC001", "FC002", "FC003"


class Trouble(Enum):
    ROW = "the server refused a row"
    OUTAGE = "trying again may work"
    TIMEOUT = "trying again with less may work"
    STALE = "someone else has changed the ledger or the table"
    REJECTS = "the limit on rejects is passed"
    FATAL = "trying again cannot work"


_PARTICULAR = {
    STALE: Trouble.STALE,
    OUT_OF_TURN: Trouble.OUTAGE,
    TOO_MANY_REJECTS: Trouble.REJECTS,
    "57014": Trouble.TIMEOUT,
    "25P04": Trouble.TIMEOUT,
}


def classify(error: psycopg.Error) -> Trouble:
    if error.sqlstate in _PARTICULAR:
        return _PARTICULAR[error.sqlstate]
    if error.sqlstate is None:
        lost = isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
        return Trouble.OUTAGE if lost else Trouble.FATAL
    if error.sqlstate.startswith(OUTAGE_STATES):
        return Trouble.OUTAGE
    return Trouble.FATAL if error.sqlstate.startswith(FATAL_STATES) else Trouble.ROW


def explain(error: psycopg.Error, may_quote_rows: bool = True) -> str:
    """The server's message, without its context."""
    if not may_quote_rows:
        return f"the server answered with SQLSTATE {error.sqlstate}"
    message = error.diag.message_primary or " ".join(str(error).split())
    return f"{message} ({error.diag.message_hint})" if error.diag.message_hint else message


@contextmanager
def friendly_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise DatabaseError(explain(error)) from None


def connect(dsn: str | None) -> Connection:
    """Opens a connection in autocommit mode that binds parameters on the client, which any pooler accepts."""
    try:
        given = conninfo_to_dict(os.environ.get("FASTCLICK_DSN", "") if dsn is None else dsn)
    except psycopg.Error:
        # libpq's message would quote the text, which may hold a password.
        raise UsageError("the DSN is neither a postgresql:// URL nor a list of name=value settings") from None
    defaults: dict[str, Any] = {"fallback_application_name": "fastclick", "keepalives_idle": 30}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        defaults["connect_timeout"] = 20
    settings: dict[str, Any] = {**defaults, **given, "client_encoding": "UTF8"}
    connection = psycopg.connect(
        autocommit=True, prepare_threshold=None, cursor_factory=psycopg.ClientCursor, **settings
    )
    with socket.socket(fileno=os.dup(connection.fileno())) as own, suppress(OSError):
        # The usual buffer holds a millisecond of the server's work. That of TCP grows by itself.
        if own.family == socket.AF_UNIX:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
    return connection


def is_direct(connection: Connection) -> bool:
    """Whether session state lasts. A pooler hands out a made-up process id."""
    return bool(one(connection, "SELECT pg_backend_pid()") == connection.info.backend_pid)


def round_trip(connection: Connection) -> float:
    started = time.perf_counter()
    connection.execute("SELECT")
    return time.perf_counter() - started


def one(connection: Connection, query: str, parameters: Any = None) -> Any:
    """The first value of the first row, or None."""
    row = connection.execute(query, parameters).fetchone()
    return row and row[0]


@contextmanager
def transaction(connection: Connection) -> Iterator[None]:
    """A READ COMMITTED transaction, whatever the server's default; a savepoint inside another."""
    nested = connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE
    connection.execute("SAVEPOINT step" if nested else "BEGIN ISOLATION LEVEL READ COMMITTED")
    try:
        yield
    except BaseException:
        with suppress(psycopg.Error):
            connection.execute("ROLLBACK TO step; RELEASE step" if nested else "ROLLBACK")
        raise
    connection.execute("RELEASE step" if nested else "COMMIT")


def quote(*names: str) -> str:
    return sql.Identifier(*names).as_string()


def literal(value: object) -> str:
    return sql.Literal(value).as_string()


def storable(connection: Connection, text: str) -> str:
    """Escapes whatever this server could not store as text, so that recording a failure cannot fail."""
    encoding = "utf-8" if connection.info.parameter_status("server_encoding") == "UTF8" else "ascii"
    return text.replace("\0", "\\x00").encode(encoding, "backslashreplace").decode()


class Backoff:
    """Waits longer after each failure, and gives up after FASTCLICK_RETRY_SECONDS."""

    def __init__(self) -> None:
        self._delay = 0.02
        self._deadline = time.monotonic() + number_setting("FASTCLICK_RETRY_SECONDS", 300)

    def wait(self, error: psycopg.Error) -> None:
        if time.monotonic() >= self._deadline:
            raise Outage(f"gave up after retrying: {explain(error)}") from None
        time.sleep(self._delay)
        self._delay = min(2 * self._delay, 5)


class Link:
    """A connection that is opened on first use, and again after it was lost."""

    def __init__(self, dsn: str | None, on_connect: Callable[[Connection], None] | None = None) -> None:
        self.dsn = dsn
        self.pinned = False  # inside a transaction that must not be lost unnoticed
        self.on_connect = on_connect
        self._connection: Connection | None = None

    @property
    def connection(self) -> Connection:
        if self._connection is None or (self._connection.closed and not self.pinned):
            self._connection = connect(self.dsn)
            if self.on_connect:
                self.on_connect(self._connection)
        return self._connection

    def call[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """Runs `work(connection, *arguments)`, which must be safe to repeat, through outages."""
        backoff = Backoff()
        while True:
            try:
                return work(self.connection, *arguments)
            except psycopg.Error as error:
                if self.pinned or classify(error) not in (Trouble.OUTAGE, Trouble.TIMEOUT):
                    raise
                backoff.wait(error)

    def cancel(self) -> None:
        """Interrupts the statement that another thread is waiting for."""
        if self._connection is not None and not self._connection.closed:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=2)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
