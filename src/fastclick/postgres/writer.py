"""Writes a span's rows inside a transaction that someone else owns: by direct COPY, or through staging."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fastclick.errors import DatabaseError
from fastclick.postgres import merge, privileges, program
from fastclick.postgres.connection import Connection, ServerError
from fastclick.postgres.direct import DirectCopy
from fastclick.postgres.routing import KeyTest, Mask, Routed
from fastclick.postgres.sink import SPANS_SCREENED, Sink
from fastclick.postgres.staging import Refusal, Staged, Staging
from fastclick.postgres.stretches import Stretches
from fastclick.report import OutputCounts
from fastclick.tables import Reject, Rows

# Fewer rows are not worth a pass of their own: setting up and planning one costs as much as merging this many.
FEW_ROWS = 300
# The rows that a stretch has left to merge wait for those of other stretches, unless they are this share of it.
MANY_LEFT = 0.25
GOLDEN_SHARE = 0.382  # steps of this much around a circle keep any few in a row far apart
# Up to this many rounds, scanning the staging table for each beats indexing it.
ROUNDS_WITHOUT_INDEX = 8
NOT_NULL_VIOLATION, UNIQUE_VIOLATION = "23502", "23505"


class Writer:
    def __init__(self, connection: Connection, sink: Sink, records: int, nested: bool) -> None:
        self.counts = [OutputCounts() for _ in sink.destinations]
        self.rejects: list[Reject] = []
        self.direct = DirectCopy(connection, sink, self.counts)
        self.met_errors = False  # that would have failed the fast way
        self._connection = connection
        self._sink = sink
        self._records = records
        self._staging = Staging(connection, lasting=sink.direct, used_before=nested)

    def write(self, lanes: Sequence[Routed], earlier: Sequence[Sequence[KeyTest]], wait: Callable[[], None]) -> None:
        """Writes the fast way. Rows whose keys are in `earlier` spans, lane by lane, are held until after `wait`.

        A row that the server refuses fails the transaction, unless screening has made it a suspect.
        """
        held = [lane.shared_with(tests) for lane, tests in zip(lanes, earlier, strict=True)]
        waits, free = _count(held), [[~mask for mask in masks] for masks in held]
        if (suspects := self._screen(lanes[0])) is not None:
            held[0][0] &= ~suspects
            free[0][0] &= ~suspects
        with self.direct:
            left = [self.direct.copy_new(lane, masks) for lane, masks in zip(lanes, free, strict=True)]
        if waits:
            if _count(left) >= FEW_ROWS:
                self._merge(lanes, left)
                left = [[np.zeros_like(mask) for mask in masks] for masks in left]
            wait()
            # An earlier span has had their keys, so they are nearly all stored by now.
            left = [list(map(np.logical_or, *pair, strict=True)) for pair in zip(left, held, strict=True)]
        self._merge(lanes, left)
        if suspects is not None:
            self._try_suspects(lanes[0], suspects)

    def write_in_key_order(
        self, stretches: Stretches, number: int, earlier: Sequence[KeyTest], wait: Callable[[], None]
    ) -> None:
        """The same for a long span. No key is in two stretches, so what one leaves can follow the next."""
        lefts, helds = [], []
        with self.direct:
            # Spans that went through the index side by side would queue for each of its pages.
            for routed in stretches.in_key_order(start=number * GOLDEN_SHARE % 1):
                (held,) = routed.shared_with(earlier)
                (left,) = self.direct.copy_new(routed, [~held], scattered=True)
                if np.count_nonzero(left) > MANY_LEFT * len(left):
                    self.direct.close()
                    self._merge([routed], [[left]])
                else:
                    lefts.append(stretches.put_aside(routed, left))
                if held.any():
                    helds.append(stretches.put_aside(routed, held))
                del routed  # before the next is read
        self._merge_each(stretches.take_up(lefts))
        if helds:
            wait()
            self._merge_each(stretches.take_up(helds))

    def _merge_each(self, parts: Iterable[Routed]) -> None:
        for routed in parts:
            self._merge([routed], [[np.ones(len(routed.rows[0].records), bool)]])

    def _screen(self, routed: Routed) -> Mask | None:
        sink = self._sink
        if sink.spans_to_screen <= 0 or sink.screen is None:
            return None
        suspects = sink.screen.suspects(self._connection, routed)
        sink.spans_to_screen -= 1
        return suspects if suspects.any() else None

    def _try_suspects(self, routed: Routed, suspects: Mask) -> None:
        """No row with another key bears on them, so they need not be in their place, nor their span alone."""
        rows, chosen = routed.rows[0], np.flatnonzero(suspects).astype(np.int32)
        renumbered = Rows(rows.columns, np.cumsum(suspects, dtype=np.int32) - 1)
        staged = [Staged(routed.lane.roots[0], renumbered, chosen, routed.rounds[0], suspects)]
        self._tally(staged, *self._run_carefully(staged, len(chosen), good=0))
        self.rejects = [each._replace(record=int(rows.records[chosen[each.record]])) for each in self.rejects]

    def _merge(self, lanes: Sequence[Routed], wanted: Sequence[Sequence[Mask]]) -> None:
        staged: list[Staged] = []
        folded = []
        solo = self._solo_records(lanes)
        for routed, masks in zip(lanes, wanted, strict=True):
            if not any(mask.any() for mask in masks):
                continue
            for i, member in enumerate(routed.lane.members):
                rows, mask, rounds = routed.rows[i], masks[i], routed.rounds[i]
                if merge.can_fold(routed.lane) and rounds[mask].max() > 1:
                    folded.append(member.place)
                    rounds = np.minimum(rounds, 1)
                staged.append(Staged(member, rows, routed.in_writing_order(i, mask), rounds, solo[rows.records]))
        if not staged:
            return
        destinations = [each.destination for each in staged]
        refuses = any(destination.refuses for destination in destinations)
        self._staging.clear(destinations, refuses)
        for each in staged:
            self._staging.fill(each)
        indexes = [(each, "record") for each in destinations if each.output.parent is not None]
        indexes += [(s.destination, "round") for s in staged if s.rounds.max(initial=0) >= ROUNDS_WITHOUT_INDEX]
        block = program.at_once(self._sink.lanes, self._bounds(staged), folded, self._records)
        counts = self._staging.run(block, indexes)
        self._tally(staged, counts, self._staging.refusals() if refuses else [])

    def write_carefully(self, lanes: Sequence[Routed]) -> None:
        """Writes every row in input order, and rejects just the records that the server refuses."""
        sink, solo = self._sink, self._solo_records(lanes)
        staged = [
            Staged(member, rows, np.arange(len(rounds), dtype=np.int32), rounds, solo[rows.records])
            for routed in lanes
            for member, rows, rounds in zip(routed.lane.members, routed.rows, routed.rounds, strict=True)
        ]
        for routed in lanes:
            if key_filter := sink.hints[routed.lane.roots[0].place].key_filter:
                key_filter.admit(routed.hashes[0])
        suspects = self._screen(lanes[0])
        counts, refusals = self._run_carefully(staged, self._records, sink.good_records)
        failed = [each.record for each in refusals if each.state != merge.OWN_REFUSAL or not solo[each.record]]
        self.met_errors = bool(set(failed).difference(() if suspects is None else lanes[0].rows[0].records[suspects]))
        sink.good_records = self._records - max(failed) if failed else sink.good_records + self._records
        self._tally(staged, counts, refusals)

    def _run_carefully(self, staged: Sequence[Staged], records: int, good: int) -> tuple[list[int], list[Refusal]]:
        sink = self._sink
        self._staging.clear(sink.destinations, refusals=True)
        refusals = [refusal for each in staged for refusal in self._staging.fill_carefully(each)]
        if refusals:
            self._staging.withdraw(sink.destinations, [refusal.record for refusal in refusals])
        block = program.carefully(sink.lanes, self._bounds(staged), records, good)
        counts = self._staging.run(block, [(destination, "record") for destination in sink.destinations])
        refusals += self._staging.refusals()
        if refusals and sink.screen:
            sink.spans_to_screen = SPANS_SCREENED
        return counts, refusals

    def retract(self, all_rows: Sequence[Rows | None]) -> None:
        """Takes back the rows of a record that was loaded cut off."""
        for destination, rows in zip(self._sink.destinations, all_rows, strict=True):
            if rows is None or not (count := len(rows.records)):
                continue
            table = destination.relation.name
            privileges.require(self._connection, [("SELECT", "TABLE", table), ("DELETE", "TABLE", table)])
            self._staging.clear([destination], refusals=False)
            zeros = np.zeros(count, np.int32)
            self._staging.fill(Staged(destination, rows, np.arange(count, dtype=np.int32), zeros, zeros > 0))
            for row in range(count):
                for statement in merge.retraction(destination, row, [each[row].is_valid for each in rows.columns]):
                    done = self._connection.execute(statement)
                    self.counts[destination.place].deleted += done.rowcount if statement.startswith("DELETE") else 0

    def collided(self, error: ServerError) -> bool:
        """Whether an error can only mean that a key was stored unknown to us, as by a rival, so that no row is bad."""
        destinations = self._sink.destinations
        return error.sqlstate == UNIQUE_VIOLATION and all(each.key and each.plain for each in destinations)

    def _bounds(self, staged: Sequence[Staged]) -> dict[int, str]:
        return {each.destination.place: self._sink.bounds(each.destination, each.rows) for each in staged}

    def _solo_records(self, lanes: Sequence[Routed]) -> Mask:
        if not any(destination.refuses for destination in self._sink.destinations):
            return np.zeros(self._records, bool)
        records = np.concatenate([rows.records for routed in lanes for rows in routed.rows])
        solo: Mask = np.bincount(records, minlength=self._records) == 1
        return solo

    def _tally(self, staged: Sequence[Staged], counts: list[int], refusals: list[Refusal]) -> None:
        refused = {refusal.record: refusal for refusal in reversed(refusals)}
        self.rejects += [_reject(refusal, self._sink.keep_raw) for refusal in refused.values()]
        for each in staged:
            place, slots = each.destination.place, len(merge.COUNTS)
            step = OutputCounts(**dict(zip(merge.COUNTS, counts[place * slots :], strict=False)))
            written = len(each.chosen)
            if refused:
                written -= int(np.isin(each.rows.records[each.chosen], list(refused)).sum())
            # A record without the time of a partitioned key can update several rows.
            step.unchanged = max(0, written - step.inserted - step.updated - step.superseded)
            self.counts[place].add(step)
        wrote = self._sink.has_written or any(any(vars(each).values()) for each in self.counts)
        if not wrote and len(refusals) >= 10:
            first = refusals[0]
            if all((refusal.state, refusal.subject) == (NOT_NULL_VIOLATION, first.subject) for refusal in refusals):
                raise DatabaseError(f"no record has a value for the column {first.subject}, which needs one: use --map")


def _count(masks: Sequence[Sequence[Mask]]) -> int:
    return sum(int(np.count_nonzero(mask)) for own in masks for mask in own)


def _reject(refusal: Refusal, keep_raw: bool) -> Reject:
    if refusal.state == merge.OWN_REFUSAL:
        return Reject(refusal.record, refusal.message)
    if keep_raw:
        return Reject(refusal.record, refusal.message[:500], (refusal.detail or "")[:300])
    # The server's words can quote the record.
    subject = f" at {refusal.subject}" if refusal.subject else ""
    return Reject(refusal.record, f"the server refused it with SQLSTATE {refusal.state}{subject}")
