"""Writes a span's rows inside a transaction that someone else owns.

The server is the bottleneck, and staging a row doubles its work. So rows with new keys go straight into their table by
COPY, and only those that collide are staged and merged.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastclick import _core
from fastclick.errors import DatabaseError
from fastclick.jobs.frame import valid
from fastclick.postgres import merge, privileges, program, wire
from fastclick.postgres.connection import Connection, ServerError
from fastclick.postgres.destination import Destination
from fastclick.postgres.routing import Mask, Routed
from fastclick.postgres.sink import Sink
from fastclick.postgres.staging import Refusal, Staged, Staging
from fastclick.report import OutputCounts
from fastclick.tables import Reject, Rows

# After a probe finds most keys stored, this many spans stage everything without asking.
SPANS_WITHOUT_PROBE = 7
# Up to this many rounds, scanning the staging table for each beats indexing it.
ROUNDS_WITHOUT_INDEX = 8
NOT_NULL_VIOLATION, UNIQUE_VIOLATION = "23502", "23505"


class Writer:
    def __init__(self, connection: Connection, sink: Sink, records: int, nested: bool) -> None:
        self.counts = [OutputCounts() for _ in sink.destinations]
        self.rejects: list[Reject] = []
        self.relied_on_range = False
        self.met_errors = False  # that would have failed the fast way
        self._connection = connection
        self._sink = sink
        self._records = records
        self._staging = Staging(connection, lasting=sink.direct, used_before=nested)

    def write(self, lanes: Sequence[Routed], wanted: Sequence[Sequence[Mask]]) -> None:
        """Writes the wanted rows the fast way. Any row that the server refuses fails the transaction."""
        staged: list[Staged] = []
        folded = []
        solo = self._solo_records(lanes)
        for routed, masks in zip(lanes, wanted, strict=True):
            if not any(mask.any() for mask in masks):
                continue
            left = self._copy_new(routed, masks)
            if not any(mask.any() for mask in left):
                continue
            for member, rows, mask, rounds in zip(routed.lane.members, routed.rows, left, routed.rounds, strict=True):
                if merge.can_fold(routed.lane) and rounds[mask].max() > 1:
                    folded.append(member.place)
                    rounds = np.minimum(rounds, 1)
                staged.append(Staged(member, rows, _order(member, rows, mask), rounds, solo[rows.records]))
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
        self._staging.clear(sink.destinations, refusals=True)
        refusals = [refusal for each in staged for refusal in self._staging.fill_carefully(each)]
        if refusals:
            self._staging.withdraw(sink.destinations, [refusal.record for refusal in refusals])
        block = program.carefully(sink.lanes, self._bounds(staged), self._records, sink.good_records)
        counts = self._staging.run(block, [(destination, "record") for destination in sink.destinations])
        refusals += self._staging.refusals()
        failed = [each.record for each in refusals if each.state != merge.OWN_REFUSAL or not solo[each.record]]
        self.met_errors = bool(failed)
        sink.good_records = self._records - max(failed) if failed else sink.good_records + self._records
        self._tally(staged, counts, refusals)
        if not sink.has_written and len(refusals) >= 10 and not any(any(vars(each).values()) for each in self.counts):
            first = refusals[0]
            if all((refusal.state, refusal.subject) == (NOT_NULL_VIOLATION, first.subject) for refusal in refusals):
                raise DatabaseError(f"no record has a value for the column {first.subject}, which needs one: use --map")

    def retract(self, all_rows: Sequence[Rows]) -> None:
        """Takes back the rows of a record that was loaded cut off. In a merging output, the whole one corrects it."""
        for destination, rows in zip(self._sink.destinations, all_rows, strict=True):
            if destination.output.mode == "merge" or not (count := len(rows.records)):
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

    def _copy_new(self, routed: Routed, masks: Sequence[Mask]) -> list[Mask]:
        """Copies the rows that can collide with nothing, and returns those left."""
        lane, left = routed.lane, list(masks)
        root, rows = lane.roots[0], routed.rows[0]
        if not root.key:
            for i, (member, own) in enumerate(zip(lane.members, routed.rows, strict=True)):
                copyable = masks[i] & _copyable(member, own)
                self._copy(member, own, _order(member, own, copyable))
                left[i] = masks[i] & ~copyable
            return left

        first = masks[0] & (routed.rounds[0] == 0)
        candidates = first & _copyable(root, rows)
        new = self._without_stored(root, rows, _order(root, rows, candidates))
        if new is None:
            return left
        self._copy(root, rows, new)
        left[0] = masks[0].copy()
        left[0][new] = False
        if root.output.mode == "merge" and root.on_conflict == "skip" and len(lane.members) == 1 and root.plain:
            idle = left[0] & (candidates | ~first)
            self.counts[root.place].unchanged += int(idle.sum())
            left[0] &= ~idle
        for i, (child, parent) in enumerate(lane.children, len(lane.roots)):
            if parent is root:
                own = routed.rows[i]
                fresh = (
                    np.isin(routed.visits[i], routed.visits[0][new]) & (routed.rounds[i] == 0) & _copyable(child, own)
                )
                self._copy(child, own, _order(child, own, fresh))
                left[i] = masks[i] & ~fresh
        return left

    def _without_stored(
        self, destination: Destination, rows: Rows, candidates: NDArray[np.int32]
    ) -> NDArray[np.int32] | None:
        """The candidates whose keys the table lacks; None when it is not worth asking."""
        sink, place = self._sink, destination.place
        if not len(candidates) or sink.spans_without_probe[place] > 0:
            sink.spans_without_probe[place] -= bool(len(candidates))
            return None
        key, table, bounds = destination.index_key, destination.relation.name, sink.bounds(destination, rows)
        arrays = [f"${i + 1}::{field.attribute.bare_type}[]" for i, field in enumerate(key)]

        def ask(query: str, chosen: NDArray[np.int32]) -> object:
            encoded = [_core.encode_array(rows.columns[field.index], field.wire_type, chosen) for field in key]
            return wire.ask(self._connection, query, encoded)

        if sink.trust_ranges:
            # The bounds are bytewise, and the column's collation may order otherwise. If that hides a stored key,
            # the unique index fails the span, and ranges are not trusted again.
            low, high = (", ".join(f"({array})[{end}]" for array in arrays) for end in (1, 2))
            names = ", ".join(field.name for field in key)
            ordered = _sorted(destination, rows, candidates) if destination.order_shows else candidates
            probe = f"SELECT EXISTS (SELECT FROM {table} t WHERE ({names}) BETWEEN ({low}) AND ({high}){bounds})"
            if not ask(probe, ordered[[0, -1]]):
                self.relied_on_range = True
                return candidates
        match = " AND ".join(f"t.{field.name} = k.{field.staged}" for field in key)
        found = ask(
            "SELECT coalesce(string_agg(int4send(n::int - 1), ''), '')"
            f" FROM unnest({', '.join(arrays)}) WITH ORDINALITY k({', '.join(field.staged for field in key)}, n)"
            f" WHERE EXISTS (SELECT FROM {table} t WHERE {match}{bounds} OFFSET 0)",
            candidates,
        )
        stored = np.frombuffer(found, ">i4")  # type: ignore[call-overload]
        if len(stored) > 0.7 * len(candidates) and destination.updates:
            sink.spans_without_probe[place] = SPANS_WITHOUT_PROBE
        return np.delete(candidates, stored)

    def _copy(self, destination: Destination, rows: Rows, chosen: NDArray[np.int32]) -> None:
        if not len(chosen):
            return
        # A column with no values is left to the table's own default, unless the job has one instead.
        fields = [
            field
            for field, column in zip(destination.fields, rows.columns, strict=True)
            if not (field.as_text or column.null_count == len(column)) or (field.fill and not field.attribute.default)
        ] or destination.fields[:1]
        wire.copy(
            self._connection,
            f"{destination.relation.name} ({', '.join(field.name for field in fields)})",
            [rows.columns[field.index] for field in fields],
            [field.wire_type for field in fields],
            chosen,
            [field.fill for field in fields],
        )
        self.counts[destination.place].inserted += len(chosen)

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
            step.unchanged = written - step.inserted - step.updated - step.superseded
            self.counts[place].add(step)


def _copyable(destination: Destination, rows: Rows) -> Mask:
    """The rows for which the client can supply every value that COPY needs."""
    able = np.full(len(rows.records), destination.inserts and not destination.relation.row_security)
    if all(column.null_count == len(column) for column in rows.columns):
        able[:] = False
    for field, column in zip(destination.fields, rows.columns, strict=True):
        left_out = column.null_count == len(column)
        if field.as_text and (not left_out or (field.default and not field.attribute.default)):
            able[:] = False
        elif field.varying_default and column.null_count and not left_out:
            able &= valid(column)
    return able


def _order(destination: Destination, rows: Rows, mask: Mask) -> NDArray[np.int32]:
    """The rows of a mask, by key where no one can tell: the index is then walked once, in order."""
    chosen = np.flatnonzero(mask).astype(np.int32)
    return chosen if destination.order_shows or not destination.key else _sorted(destination, rows, chosen)


def _sorted(destination: Destination, rows: Rows, chosen: NDArray[np.int32]) -> NDArray[np.int32]:
    key = [rows.columns[field.index] for field in destination.index_key]
    wanted = np.zeros(len(rows.records), bool)
    wanted[chosen] = True
    order = _core.sort_keys(key)
    return order[wanted[order]]


def _reject(refusal: Refusal, keep_raw: bool) -> Reject:
    if refusal.state == merge.OWN_REFUSAL:
        return Reject(refusal.record, refusal.message)
    if keep_raw:
        return Reject(refusal.record, refusal.message[:500], (refusal.detail or "")[:300])
    # The server's words can quote the record.
    subject = f" at {refusal.subject}" if refusal.subject else ""
    return Reject(refusal.record, f"the server refused it with SQLSTATE {refusal.state}{subject}")
