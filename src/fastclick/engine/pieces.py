"""Turns one file's blocks into pieces: the rows that each table still lacks, and the ledger's steps."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fastclick import formats
from fastclick.engine.fingerprint import Fingerprint, sequel_end
from fastclick.engine.identity import WAYS_OUT, Verdict, strictest_mode
from fastclick.engine.spans import Origin, Piece
from fastclick.errors import InputError
from fastclick.jobs import Binding
from fastclick.jobs.jobfile import built_in_names
from fastclick.options import Reading, Rules
from fastclick.postgres.ledger import STARTS, Entry, Move
from fastclick.postgres.sink import Sink
from fastclick.postgres.span import Reread
from fastclick.reading import Block, Opened
from fastclick.report import FileReport
from fastclick.tables import Rows


def retry_options(reading: Reading, rules: Rules, binding: Binding) -> str:
    """The options as JSON, with all that was detected or chosen pinned: one record could lead to other choices."""
    pinned = replace(rules, job=rules.job or binding.job)
    if rules.job and rules.job not in built_in_names():
        pinned = replace(pinned, job=os.path.abspath(rules.job))
    elif binding.job is None:
        pinned = replace(pinned, key=binding.outputs[0].key)
    return json.dumps({name: value for name, value in (vars(reading) | vars(pinned)).items() if value}, default=str)


def with_starts(options: str, starts: Mapping[str, int]) -> str:
    """Adds the offset from which each entry was being loaded. That tells a retry which tables to serve."""
    return f"{options[:-1]}, {json.dumps({STARTS: starts})[1:]}"


def piece_of(origin: Origin, block: Block, firsts: list[int]) -> Piece:
    """`firsts` gives, for each output, the first of the block's records that it lacks."""
    batch, first = block.batch, min(firsts)
    return Piece(
        origin,
        block,
        final=block.final,
        size=block.size if first < batch.records else 0,
        rows=[_from_record(rows, start) for rows, start in zip(batch.rows, firsts, strict=True)],
        records=batch.records - first,
        filtered=int(np.count_nonzero(batch.filtered >= first)),
        scrubbed=batch.scrubbed if first < batch.records else 0,
        rejects=origin.store(block, [reject for reject in batch.rejects if reject.record >= first]),
    )


@dataclass
class _Track:
    """The file's progress in one table."""

    stored: Entry | None  # as the ledger will have it when the pieces so far have committed
    entry: Entry
    restart: bool
    skip: bool


class FileProgress:
    """Follows a file's blocks, whether or not they are loaded already. `seen` has had all bytes before the first."""

    def __init__(
        self,
        file: Opened,
        seen: Fingerprint,
        report: FileReport,
        sink: Sink,
        verdicts: Mapping[str, Verdict],
        fresh: Entry,
        options: str,
    ) -> None:
        """`verdicts` are by table, and `fresh` is the entry that a table with none starts from."""
        self._reading = file.format.reading
        self._fresh, self._sequel_end = fresh, sequel_end(file)
        self._sink = sink
        self._seen = seen
        self._tracks: dict[str, _Track] = {}
        for name in dict.fromkeys(destination.relation.name for destination in sink.destinations):
            verdict = verdicts.get(name, Verdict())
            entry = replace(fresh, id=str(uuid.uuid4()), target=sink.targets[name].id, sibling=verdict.sibling)
            if known := verdict.entry:
                # The head changes when a first record that was cut off has become whole.
                same_head = known.head == fresh.head
                sibling, sequel = (known.sibling, known.sequel) if same_head else (verdict.sibling, fresh.head)
                goes_on = replace(known, path=fresh.path, head=fresh.head, sequel=sequel, opening=fresh.opening)
                entry = replace(entry if verdict.restart else goes_on, id=known.id, sibling=sibling)
            self._tracks[name] = _Track(verdict.entry, entry, verdict.restart, verdict.skip)
        lead = next(track.entry for track in self._tracks.values() if not track.skip)
        entries = {track.entry.target: track.entry.id for track in self._tracks.values()}
        starts = {track.entry.id: track.entry.done for track in self._tracks.values() if not track.skip}
        options = with_starts(options, starts)
        self._origin = Origin(report, fresh.path, options, lead.target, lead.id, entries)

    @property
    def entries(self) -> list[Entry]:
        return [track.stored for track in self._tracks.values() if track.stored]

    def take(self, block: Block, finished: bool) -> Piece:
        """`finished`: no unterminated record is left waiting after the last block."""
        count = block.batch.records
        firsts = {
            name: count if track.skip else int(np.searchsorted(block.ends, track.entry.done - block.offset, "right"))
            for name, track in self._tracks.items()
        }
        by_output = [firsts[destination.relation.name] for destination in self._sink.destinations]
        for lane in self._sink.lanes:
            # Children are replaced by way of their parent's row, so a family goes back together.
            first = min(by_output[member.place] for member in lane.members)
            for member in lane.members:
                by_output[member.place] = first
        piece = piece_of(self._origin, block, by_output)

        behind = {name: track for name, track in self._tracks.items() if firsts[name] < count}
        piece.rereads += [Reread([track.entry.id], 0) for track in behind.values() if track.restart]
        piece.rereads += self._old_tails(block, firsts)

        cut = int(block.ends[-1]) if count else 0
        self._seen.feed(block.data[:cut], block.ends)
        sequel = self._fresh.sequel if self._seen.size >= self._sequel_end else self._fresh.head
        for track in behind.values():
            track.entry = self._seen.advance(track.entry, sequel=sequel, open_tail=block.open_tail, complete=False)
        self._seen.feed(block.data[cut:])

        for name, track in self._tracks.items():
            if track.skip or not track.entry.done or track.entry.done > self._seen.size:
                continue
            if block.final and finished:
                track.entry = self._seen.finish(track.entry)
            if name in behind or (block.final and track.entry != track.stored):
                piece.moves.append(Move(track.stored, track.entry, count - firsts[name], track.restart))
                track.stored, track.restart = track.entry, False
        return piece

    def _old_tails(self, block: Block, firsts: Mapping[str, int]) -> Iterator[Reread]:
        """Takes back what was made of the file's former end, if that lies in this block."""
        tables_at: dict[int, list[str]] = {}
        for name, track in self._tracks.items():
            if not track.skip and track.entry.done and 0 <= track.entry.done - block.offset < block.size:
                tables_at.setdefault(track.entry.done, []).append(name)
        for done, tables in tables_at.items():
            entry, first = self._tracks[tables[0]].entry, firsts[tables[0]]
            if first < block.batch.records and block.offset + block.starts[first] < done:
                yield self._reread(tables, entry, block, first)
            elif entry.open_tail:
                # A document's missing end was rejected, and is no longer missing there.
                yield Reread(self._ids(tables), block.offset + int(block.ends[first - 1]) if first else block.offset)

    def _ids(self, tables: Sequence[str]) -> list[str]:
        return [self._tracks[name].entry.id for name in tables]

    def _reread(self, tables: Sequence[str], entry: Entry, block: Block, record: int) -> Reread:
        """The last record loaded has since become longer: what was made of its start must be taken back."""
        own = [destination.relation.name in tables for destination in self._sink.destinations]
        mode = strictest_mode(compress(block.binding.outputs, own))
        if not entry.open_tail and mode != "merge":
            raise InputError(f"its last loaded record has been edited. {WAYS_OUT[mode]}")
        start = int(block.starts[record])
        earlier = block.context(record) + bytes(block.data[start : entry.done - block.offset])
        try:
            # The file's own format expects its header where the file has it, after any BOM or title.
            parser = formats.detect(earlier, True, self._reading).parser(block.binding.plan)
            batch = block.binding.apply(parser.parse(earlier, True))
        except InputError:
            return Reread(self._ids(tables), block.offset + start)
        rows, owners = [], self._ids([destination.relation.name for destination in self._sink.destinations])
        for place, cut in enumerate(batch.rows):
            whole = _from_record(block.batch.rows[place], record)
            goes = own[place] and self._must_go(place, cut, whole)
            rows.append(_from_record(cut, 0 if goes else batch.records))
        return Reread(self._ids(tables), block.offset + start, list(zip(owners, rows, strict=True)))

    def _must_go(self, place: int, cut: Rows, whole: Rows) -> bool:
        """A merged row stays for the whole record to correct, unless it would keep that record out."""
        destination = self._sink.destinations[place]
        if destination.output.mode != "merge":
            return True
        alone = any(lane.members == [destination] for lane in self._sink.lanes)
        keys = [(cut.columns[field.index], whole.columns[field.index]) for field in destination.key]
        same_key = all(ours.equals(theirs[: len(ours)]) for ours, theirs in keys)
        return alone and same_key and destination.inserts and not destination.updates


def _from_record(rows: Rows, first: int) -> Rows:
    if not first:
        return rows
    start = int(np.searchsorted(rows.records, first))
    return Rows([column[start:] for column in rows.columns], rows.records[start:])
