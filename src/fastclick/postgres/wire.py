"""Sends Arrow columns to the server in its binary form."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
from numpy.typing import NDArray
from psycopg.adapt import Dumper
from psycopg.copy import LibpqWriter

from fastclick import _core
from fastclick.plan import Pick, Spelling
from fastclick.postgres.connection import Connection, literal
from fastclick.types import ColumnType

HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
# A tuple's only field follows a field count and a length.
_PAYLOAD = slice(2 + 4, None)


class _Encoded(bytes):
    """A parameter that is already in the binary form of whatever type the query casts it to."""


class _Verbatim(Dumper):
    format = psycopg.pq.Format.BINARY

    def dump(self, obj: bytes) -> bytes:
        return obj


psycopg.adapters.register_dumper(_Encoded, _Verbatim)


def ask(connection: Connection, query: str, encoded: Sequence[bytes] = ()) -> tuple[Any, ...]:
    """The one row of a query whose parameters $1, $2... are in binary form."""
    with psycopg.RawCursor(connection) as cursor:
        return cursor.execute(query, [_Encoded(each) for each in encoded], binary=True).fetchall()[0]


class Copy(ExitStack):
    """Goes on with one COPY for as long as the table is the same. Until `close`, the connection can do nothing else.

    Starting a COPY costs the server as much as 500 rows do, and at its end the server has run out of work.
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._streams: dict[str, psycopg.Copy] = {}  # the open one, if any

    def send(self, table: str, tuples: _core.CopyEncoder) -> None:
        """`table` may have a list of columns."""
        if table not in self._streams:
            self.close()
            self.callback(self._streams.clear)
            self._streams[table] = self.enter_context(self._stream(table))
        for chunk in tuples:
            self._streams[table].write(chunk)

    @contextmanager
    def _stream(self, table: str) -> Iterator[psycopg.Copy]:
        cursor = self._connection.cursor()
        # What libpq cannot send at once it moves within its buffer, again and again, so none is left to pile up there.
        writer = LibpqWriter(cursor, flush_threshold=1)
        with cursor.copy(f"COPY {table} FROM STDIN (FORMAT binary)", writer=writer) as stream:
            stream.write(HEADER)
            yield stream
            stream.write(TRAILER)


def travels_as_text(type: ColumnType) -> bool:
    return (type.element or type).kind == "other"


def encode_constant(text: str, type: ColumnType, spelling: Spelling) -> bytes | None:
    """The binary form of a value written as input text; None if the type has no such value."""
    (column,) = _core.convert([text], Pick("", (), type), spelling).columns
    if column.null_count:
        return None
    return b"".join(bytes(chunk) for chunk in _core.CopyEncoder([column], [type]))[_PAYLOAD]


def constant_sql(connection: Connection, text: str, type: ColumnType, spelling: Spelling) -> str | None:
    """The same value as an SQL literal."""
    if travels_as_text(type):
        return literal(text)
    encoded = encode_constant(text, type, spelling)
    return None if encoded is None else literal(ask(connection, f"SELECT $1::{type.sql}::text", [encoded])[0])


def evaluate(connection: Connection, expression: str) -> bytes | None:
    """The binary form of a constant SQL expression."""
    with psycopg.RawCursor(connection) as cursor:
        result = cursor.execute(f"SELECT {expression}", binary=True).pgresult
        value = None if result is None else result.get_value(0, 0)
        return None if value is None else bytes(value)


def int4_array(values: NDArray[Any]) -> pa.Array:
    """Unlike `pyarrow.array`, this never imports pandas."""
    return pa.Array.from_buffers(pa.int32(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int32))])
