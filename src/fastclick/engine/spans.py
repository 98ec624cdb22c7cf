"""Gathers the blocks of files into spans. A span is one transaction."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa

from fastclick.jobs import group_rows
from fastclick.postgres.feeds import Feed, ranges_of
from fastclick.postgres.ledger import Move, Sighting, StoredReject, settings_of
from fastclick.postgres.routing import Routed
from fastclick.postgres.sink import Sink
from fastclick.postgres.span import Reread
from fastclick.reading import Block
from fastclick.report import FileReport
from fastclick.tables import Reject, Rows

# A rollup's span grows until it has this many rows, so that the server sees each key once and not once a block.
ROLLUP_ROWS = 20_000
ROLLUP_BYTES = 256 << 20


@dataclass(frozen=True)
class Origin:
    """The file that a piece is from, as the books and the rejects know it."""

    report: FileReport
    path: str
    options: str
    target: int  # of the table under which its rejects are kept
    entry: str | None
    entries: Mapping[int, str | None] | None = None  # by target; a pipe has none

    def store(self, block: Block, rejects: Sequence[Reject]) -> list[StoredReject]:
        return [
            StoredReject(self.target, self.entry, self.path, *each, self.options) for each in block.describe(rejects)
        ]


@dataclass
class Piece:
    """What one block adds to the tables and to the ledger."""

    origin: Origin
    block: Block | None  # dropped once its rows have been added up
    final: bool
    size: int
    rows: list[Rows]
    records: int
    filtered: int
    scrubbed: int
    rejects: list[StoredReject]
    moves: list[Move] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    rereads: list[Reread] = field(default_factory=list)
    retried: list[int] = field(default_factory=list)  # stored rejects whose records it decides anew


class Span:
    def __init__(self, sink: Sink, add_up: bool) -> None:
        self.sink = sink
        self.pieces: list[Piece] = []
        self.feeds: list[Feed] = []
        self.size = 0
        self.added_up = False  # rows no longer belong to single records, so none can be rejected alone
        self.bytes_done = 0
        self.bytes_total: int | None = None
        self.most_rejects: int | None = None
        self._may_add_up = add_up and all(sink.groups(each.place) for each in sink.destinations)
        self._parts: list[list[Rows]] = [[] for _ in sink.destinations]
        self._raw_size = 0  # of the pieces that still have their blocks
        self._starts = [0]  # each piece's first record, counting through the span

    def add(self, piece: Piece) -> None:
        assert piece.block is not None
        for parts, rows in zip(self._parts, piece.rows, strict=True):
            if len(rows.records) or not parts:
                parts.append(Rows(rows.columns, rows.records + np.int32(self._starts[-1])))
        for destination, rows in zip(self.sink.destinations, piece.rows, strict=True):
            origin, target = piece.origin, self.sink.targets[destination.relation.name].id
            if (origin.entries is None or target in origin.entries) and (
                ranges := ranges_of(destination.output, rows.columns)
            ):
                self.feeds.append(
                    Feed(target, _settings(origin.options), (origin.entries or {}).get(target), origin.path, ranges)
                )
        self._starts.append(self._starts[-1] + piece.block.batch.records)
        piece.rows = []
        self.pieces.append(piece)
        self.size += piece.size
        self._raw_size += piece.size

    def is_full(self, block_bytes: int) -> bool:
        # A block ends at a record's boundary, a little short of its nominal size.
        if self._raw_size < 0.75 * block_bytes:
            return False
        if not self._may_add_up:
            return True
        self._parts = [[self._grouped(place)] for place in range(len(self._parts))]
        self.added_up, self._raw_size = True, 0
        for piece in self.pieces:
            piece.block = None
        return self.size >= ROLLUP_BYTES or sum(len(parts[0].records) for parts in self._parts) >= ROLLUP_ROWS

    @property
    def records(self) -> int:
        """How many record numbers its rows may have."""
        return self._starts[-1]

    def sizes(self) -> list[tuple[int, int]]:
        """Each output's rows and bytes."""
        return [
            (sum(len(rows.records) for rows in parts), sum(column.nbytes for rows in parts for column in rows.columns))
            for parts in self._parts
        ]

    def route(self, careful: bool) -> list[Routed]:
        rows = [
            self._grouped(place) if self.sink.groups(place) and not careful else self._joined(place)
            for place in range(len(self._parts))
        ]
        return [Routed(lane, rows) for lane in self.sink.lanes]

    def locate(self, rejects: Sequence[Reject]) -> list[list[StoredReject]]:
        """The server's rejects, with their places, for each piece."""
        by_piece: list[list[Reject]] = [[] for _ in self.pieces]
        for reject in sorted(rejects):
            place = int(np.searchsorted(self._starts, reject.record, side="right")) - 1
            by_piece[place].append(reject._replace(record=reject.record - self._starts[place]))
        return [
            piece.origin.store(piece.block, own) if own and piece.block else []
            for piece, own in zip(self.pieces, by_piece, strict=True)
        ]

    def moves(self) -> list[Move]:
        """One move for each entry."""
        merged: dict[str, Move] = {}
        for move in (move for piece in self.pieces for move in piece.moves):
            earlier = merged.get(move.after.id)
            merged[move.after.id] = (
                earlier._replace(after=move.after, records=earlier.records + move.records) if earlier else move
            )
        return list(merged.values())

    def _joined(self, place: int) -> Rows:
        parts = self._parts[place]
        if len(parts) > 1:
            columns = [pa.concat_arrays(arrays) for arrays in zip(*(part.columns for part in parts), strict=True)]
            parts[:] = [Rows(columns, np.concatenate([part.records for part in parts]))]
        return parts[0]

    def _grouped(self, place: int) -> Rows:
        parts = self._parts[place]
        if self.added_up and len(parts) == 1:
            return parts[0]
        columns = group_rows(self.sink.destinations[place].output, [part.columns for part in parts])
        return Rows(columns, np.zeros(len(columns[0]), np.int32))


@lru_cache(maxsize=16)
def _settings(options: str) -> str:
    return settings_of(json.loads(options).get("set", {}))
