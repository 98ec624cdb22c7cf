"""Tells the client that most new keys are new, where a load is large against its table.

Asking the index about one key costs the server as much as reading ten rows in order. So such a load reads the stored
keys once, a stretch with each span, into a Bloom filter of fixed size. Only speed depends on it: a key that it misses,
such as one that a rival stores, fails the span at the unique index, and the filter is not used again.
"""

import threading
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastclick import _core
from fastclick.plan import Pick, Spelling
from fastclick.postgres import wire
from fastclick.postgres.connection import Connection, ServerError, one
from fastclick.postgres.destination import Destination

Hashes = NDArray[np.uint64]

# It wrongly suspects one key in 200 when it holds three million, and a third of them at fifteen million.
FILTER_BYTES = 6 << 20
FEWEST_ROWS = 100_000
LARGEST_TABLE_BYTES = 8 << 30
# The table may be this many times the size of what is loaded.
TABLE_TO_LOAD = 3
# Small reads keep their keys' text from adding to the peak of memory.
PAGES_PER_READ, READS_PER_SPAN = 512, 8


class KeyFilter:
    def __init__(self, destination: Destination, pages: int) -> None:
        self._destination = destination
        self._filter = _core.HashFilter(FILTER_BYTES)
        self._lock = threading.Lock()
        self._unread = list(range(0, pages, PAGES_PER_READ))
        self._unfinished = len(self._unread)

    @classmethod
    def if_worthwhile(cls, connection: Connection, destination: Destination, rows: float, size: float) -> Self | None:
        """`rows` and `size` are what the whole load is expected to write. No span may have begun."""
        if rows < FEWEST_ROWS or not destination.inserts or destination.relation.row_security:
            return None
        pages = one(
            connection,
            "SELECT pg_relation_size(oid) / current_setting('block_size')::int FROM pg_class"
            " WHERE oid = to_regclass(%s) AND relkind = 'r' AND NOT relhassubclass AND pg_relation_size(oid) <= %s",
            [destination.relation.name, int(min(TABLE_TO_LOAD * size, LARGEST_TABLE_BYTES))],
        )
        return None if pages is None else cls(destination, pages)

    def admit(self, hashes: Hashes) -> NDArray[np.bool_] | None:
        """Adds a span's keys, and tells which may have been there already; None while the table is not all read."""
        with self._lock:
            suspects = None if self._unfinished else self._filter.may_hold(hashes)
            self._filter.add(hashes)
        return suspects

    def read_more(self, connection: Connection) -> bool:
        """False if nothing was left."""
        with self._lock:
            firsts, self._unread = self._unread[:READS_PER_SPAN], self._unread[READS_PER_SPAN:]
        try:
            for first in firsts:
                self.admit(_core.hash_keys(self._read(connection, first)))
        except ServerError:
            with self._lock:
                self._unread += firsts
            raise
        with self._lock:
            self._unfinished -= len(firsts)
        return bool(firsts)

    def _read(self, connection: Connection, first: int) -> list[pa.Array]:
        """The keys on a stretch of pages. Each column comes as one text, so that no row costs a Python object."""
        key = self._destination.key
        joined = ", ".join(
            f"coalesce(string_agg(textsend({field.name}::text), decode('00', 'hex')), '')" for field in key
        )
        present = " AND ".join(f"{field.name} IS NOT NULL" for field in key)
        query = (
            f"SELECT count(*), {joined} FROM {self._destination.relation.name}"
            f" WHERE ctid >= '({first},0)' AND ctid < '({first + PAGES_PER_READ},0)' AND {present}"
        )
        count, *texts = wire.ask(connection, query)
        picks = [Pick("", (), field.wire_type) for field in key]
        return [
            _core.convert(_split(t, count), pick, Spelling()).columns[0] for t, pick in zip(texts, picks, strict=True)
        ]


def _split(text: bytes, count: int) -> pa.Array:
    ends = np.flatnonzero(np.frombuffer(text + b"\0", np.uint8) == 0)
    offsets = np.concatenate([[0], ends - np.arange(len(ends))]).astype(np.int32)
    return pa.Array.from_buffers(
        pa.utf8(), count, [None, pa.py_buffer(offsets), pa.py_buffer(text.replace(b"\0", b""))]
    )
