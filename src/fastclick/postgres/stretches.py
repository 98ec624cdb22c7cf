"""Keeps the rows of a long span in a temporary file, to give them back in key order, a stretch of keys at a time.

Scattered keys make the server miss its caches for nearly every index entry. A span that fits in memory is too small to
help: sorted, it still has about one key for each page of the index. A hundred such spans together have many.

Each block is sorted and cut at the same keys, and a stretch is the same cut of every block. So all the rows of one key
are in one stretch, in input order.
"""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastclick import _core
from fastclick.jobs.frame import pack, take
from fastclick.postgres.routing import KeyTest, Lane, Mask, Routed
from fastclick.tables import Rows

# Of the filter that tells later spans which keys this one may have. Each wrong answer sends a row through staging.
FILTER_BYTES_PER_KEY, LARGEST_FILTER_BYTES = 2, 2 << 20
PACKS_PER_WRITE = 32
ROWS_JUDGED = 1024

Place = tuple[int, int]  # a start and an end in the file


class SpillError(Exception):
    """The temporary file failed. Its rows must be read again from their source."""


def is_scattered(keys: Sequence[pa.Array]) -> bool:
    """Whether early and late rows are mixed once they are sorted. They are not in one rising sequence, or in a few."""
    order = _core.sort_keys([column[:ROWS_JUDGED] for column in keys])
    return bool(4 * np.count_nonzero(np.diff(2 * order >= len(order))) > len(order))


class Stretches:
    def __init__(self, lane: Lane, first: Rows, blocks: int, stretch_bytes: int) -> None:
        """It is cut for about `blocks` blocks like the first, which is yet to be added."""
        self.lane = lane
        self.stretch_bytes = stretch_bytes
        self._end = 0  # of the file
        self._types = [column.type for column in first.columns]
        keys = self._keys(first)
        count = min(len(first.records), 1 + blocks * sum(column.nbytes for column in first.columns) // stretch_bytes)
        edges = _core.sort_keys(keys)[np.arange(1, count) * len(first.records) // count]
        self._edges = [take(column, edges) for column in keys]
        self._sizes = np.zeros(count, np.int64)
        self._cuts: list[NDArray[np.int64]] = []  # for each block, where its pack of each stretch starts in the file
        self._filter = _core.HashFilter(min(FILTER_BYTES_PER_KEY * blocks * len(first.records), LARGEST_FILTER_BYTES))
        self.key_test: KeyTest = self._filter.may_hold
        self._failure: OSError | None = None
        with self._writing():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.raw.close)  # without flushing what a full disk did not take

    @property
    def is_full(self) -> bool:
        """Keys that stop being scattered all fall in one stretch, which must still fit in memory."""
        return self._failure is not None or int(self._sizes.max()) > 3 * self.stretch_bytes

    def add(self, rows: Rows) -> None:
        self._filter.add(Routed(self.lane, [rows]).hashes[0])
        edges = len(self._edges[0])
        order = _core.sort_keys([pa.concat_arrays(pair) for pair in zip(self._edges, self._keys(rows), strict=True)])
        counts = np.diff(np.flatnonzero(order < edges), prepend=-1, append=len(order)) - 1
        order, firsts = order[order >= edges] - np.int32(edges), np.cumsum(counts) - counts
        start, sizes = self._end, np.zeros_like(counts)
        for first in range(0, len(counts), PACKS_PER_WRITE):
            some = slice(first, first + PACKS_PER_WRITE)
            packs, sizes[some] = _core.pack_rows(
                rows.columns, order[firsts[first] :][: counts[some].sum()], counts[some]
            )
            self._append(packs)
        self._cuts.append(np.cumsum(np.append(start, sizes)))
        self._sizes += sizes

    def in_key_order(self, start: float) -> Iterator[Routed]:
        """From that share of the way through the keys to their end, and then from their beginning."""
        cuts = np.stack(self._cuts)
        for group in self._groups(np.roll(np.arange(len(self._sizes)), -int(start * len(self._sizes))), self._sizes):
            yield from self._read(cuts[:, group].ravel().tolist(), cuts[:, np.add(group, 1)].ravel().tolist())

    def put_aside(self, routed: Routed, mask: Mask) -> Place:
        start = self._end
        if mask.any():
            self._append(pack(routed.rows[0].columns, np.flatnonzero(mask)))
        return start, self._end

    def take_up(self, places: Sequence[Place]) -> Iterator[Routed]:
        """The rows that were put aside, in as few parts as fit in memory."""
        for group in self._groups(range(len(places)), [end - start for start, end in places]):
            yield from self._read([places[each][0] for each in group], [places[each][1] for each in group])

    def _groups(self, order: Iterable[int], sizes: Sequence[int] | NDArray[np.int64]) -> Iterator[list[int]]:
        group: list[int] = []
        size = 0
        for each in order:
            if group and size + sizes[each] > self.stretch_bytes:
                yield group
                group, size = [], 0
            group.append(each)
            size += sizes[each]
        yield group

    def _keys(self, rows: Rows) -> list[pa.Array]:
        return [rows.columns[field.index] for field in self.lane.roots[0].index_key]

    def _append(self, data: bytes | memoryview) -> None:
        self._end += len(data)
        if self._failure is None:
            with self._writing():
                self._file.write(data)
                self._file.flush()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A failure shows when the rows are read, so that the worker which has the span is the one to meet it."""
        try:
            yield
        except OSError as error:
            self._failure = error

    def _read(self, starts: list[int], ends: list[int]) -> Iterator[Routed]:
        """Yields once, unless they are all empty."""
        try:
            if self._failure:
                raise self._failure
            file = self._file.fileno()
            packs = [os.pread(file, end - start, start) for start, end in zip(starts, ends, strict=True) if end > start]
        except OSError as error:
            raise SpillError(error.strerror) from None
        if packs:
            columns = _core.unpack_rows(packs, self._types)
            del packs
            yield Routed(self.lane, [Rows(columns, np.zeros(len(columns[0]), np.int32))])
