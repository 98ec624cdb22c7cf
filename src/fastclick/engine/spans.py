"""Gathers the blocks of files into spans. A span is one transaction."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa

from fastclick.errors import FastclickError, InputError
from fastclick.jobs import group_rows
from fastclick.postgres.feeds import Feed, ranges_of
from fastclick.postgres.ledger import Move, Sighting, StoredReject, settings_of
from fastclick.postgres.routing import Routed
from fastclick.postgres.sink import Sink
from fastclick.postgres.span import Reread
from fastclick.postgres.stretches import Stretches, is_scattered
from fastclick.reading import Block
from fastclick.report import FileReport
from fastclick.tables import Reject, Rows

# A rollup's span grows until it has this many rows, so that the server sees each key once and not once a block.
ROLLUP_ROWS = 20_000
ROLLUP_BYTES = 256 << 20
ROLLUP_SHARE = 0.98  # of its rows: with more left after adding up, keys hardly repeat, and growing only takes memory
# A long span also ends once its rejects and its files' entries take this much memory, by these estimates.
BOOKS_BYTES, REJECT_BYTES, FILE_BYTES = 2 << 20, 400, 4096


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

    def refuse(self, rejects: Sequence[Reject]) -> list[StoredReject]:
        """The reader has moved on by now, perhaps to another file, so a file that has changed ends the run."""
        try:
            return self.origin.store(self.block, rejects) if rejects and self.block else []
        except InputError as error:
            raise FastclickError(f"{self.origin.path}: {error}") from None


class Span:
    def __init__(self, sink: Sink, add_up: bool) -> None:
        self.sink = sink
        self.pieces: list[Piece] = []
        self.feeds: list[Feed] = []
        self.size = 0
        self.is_long = False  # rows are added up or sorted across blocks, so no record can be rejected alone
        self.stretches: Stretches | None = None  # the rows, if they are sorted
        self.bytes_done = 0
        self.bytes_total: int | None = None
        self.most_rejects: int | None = None
        self._may_add_up = add_up and all(sink.groups(each.place) for each in sink.destinations)
        self._parts: list[list[Rows]] = [[] for _ in sink.destinations]
        self._raw_size = 0  # of the pieces that still have their blocks
        self._books_size = 0
        self._blocks_to_sort = 0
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
        keeps_text = piece.size and not (self.is_long and self._may_add_up)
        self._raw_size += piece.size + (piece.block.weight - piece.block.size if keeps_text else 0)
        self._books_size += FILE_BYTES * piece.final + sum(
            REJECT_BYTES + len(each.raw or b"") for each in piece.rejects
        )

    def has_a_block(self, block_bytes: int) -> bool:
        # A block ends at a record's boundary, a little short of its nominal size.
        return self._raw_size >= 0.75 * block_bytes

    def gains_by_sorting(self) -> bool:
        if not self.sink.sorts:
            return False
        destination, rows = self.sink.destinations[0], self._joined(0)
        keys = [rows.columns[field.index] for field in destination.index_key]
        return not destination.lacking(rows).any() and is_scattered(keys)

    def takes(self, sink: Sink, piece: Piece) -> bool:
        """A row that may well be refused is kept out of a sorted span, all of which it would fail."""
        risky = self.stretches and self.sink is sink and sink.destinations[0].lacking(piece.rows[0]).any()
        return self.sink is sink and not piece.rereads and not risky

    def sort(self, blocks: int, block_bytes: int) -> None:
        """Makes it take so many blocks, of which it has the first, and write them in key order."""
        self._blocks_to_sort = blocks
        self.stretches = Stretches(self.sink.lanes[0], self._joined(0), blocks, max(block_bytes // 3, 1))

    def condense(self) -> bool:
        """Gets a block's worth of rows out of the way, if it can. False if it takes no more."""
        if self.stretches:
            self._spill(self.stretches)
            self._blocks_to_sort -= 1
            has_room = self._blocks_to_sort > 0 and not self.stretches.is_full
        elif self._may_add_up:
            given = self._row_count()
            self._parts = [[self._grouped(place)] for place in range(len(self._parts))]
            shrinks = self._row_count() <= ROLLUP_SHARE * given or given < ROLLUP_ROWS // 4
            has_room = self.size < ROLLUP_BYTES and self._row_count() < ROLLUP_ROWS and shrinks
        else:
            return False
        self.is_long, self._raw_size = True, 0
        for piece in self.pieces:
            piece.block = None
        return has_room and self._books_size < BOOKS_BYTES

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
        """The lanes' rows, unless they are in `stretches`."""
        if self.stretches:
            self._spill(self.stretches)
            return []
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
        return [piece.refuse(own) for piece, own in zip(self.pieces, by_piece, strict=True)]

    def moves(self) -> list[Move]:
        """One move for each entry."""
        merged: dict[str, Move] = {}
        for move in (move for piece in self.pieces for move in piece.moves):
            earlier = merged.get(move.after.id)
            merged[move.after.id] = (
                earlier._replace(after=move.after, records=earlier.records + move.records) if earlier else move
            )
        return list(merged.values())

    def _row_count(self) -> int:
        return sum(len(rows.records) for parts in self._parts for rows in parts)

    def _spill(self, stretches: Stretches) -> None:
        if self._parts[0]:
            stretches.add(self._joined(0))
            self._parts[0].clear()

    def _joined(self, place: int) -> Rows:
        parts = self._parts[place]
        if len(parts) > 1:
            columns = [pa.concat_arrays(arrays) for arrays in zip(*(part.columns for part in parts), strict=True)]
            parts[:] = [Rows(columns, np.concatenate([part.records for part in parts]))]
        return parts[0]

    def _grouped(self, place: int) -> Rows:
        parts = self._parts[place]
        if self.is_long and len(parts) == 1:
            return parts[0]
        columns = group_rows(self.sink.destinations[place].output, [part.columns for part in parts])
        return Rows(columns, np.zeros(len(columns[0]), np.int32))


@lru_cache(maxsize=16)
def _settings(options: str) -> str:
    return settings_of(json.loads(options).get("set", {}))
