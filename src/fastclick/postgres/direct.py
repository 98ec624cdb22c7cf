"""Copies rows with new keys straight into their table. The server is the bottleneck, and staging doubles its work."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastclick import _core
from fastclick.jobs.frame import valid
from fastclick.postgres import wire
from fastclick.postgres.connection import Connection
from fastclick.postgres.destination import Destination
from fastclick.postgres.routing import Mask, Routed
from fastclick.postgres.sink import Sink
from fastclick.report import OutputCounts
from fastclick.tables import Rows

Chosen = NDArray[np.int32]

# A question whose answer was of no use is not asked for this many spans.
SPANS_WITHOUT_ASKING = 7
# With this share of keys stored, staging all rows costs less than finding the new ones. Fewer rows are no evidence.
MOSTLY_STORED, FEWEST_ROWS = 0.7, 1000
# Up to this share of rows whose keys may be stored are staged without asking whether they are.
FEW_SUSPECTS = 0.03


class DirectCopy:
    def __init__(self, connection: Connection, sink: Sink, counts: Sequence[OutputCounts]) -> None:
        self.guessed = False  # took keys for new without asking about each
        self._connection = connection
        self._sink = sink
        self._counts = counts

    def copy_new(self, routed: Routed, masks: Sequence[Mask]) -> list[Mask]:
        """Copies those of the masks' rows that can collide with nothing, and returns the others."""
        lane, left = routed.lane, list(masks)
        root, rows = lane.roots[0], routed.rows[0]
        if not root.key:
            for i, member in enumerate(lane.members):
                left[i] = self._copy(routed, i, masks[i], masks[i] & _copyable(member, routed.rows[i]))
            return left

        first = masks[0] & (routed.rounds[0] == 0)
        candidates = first & _copyable(root, rows)
        new = self._without_stored(routed, candidates)
        if new is None:
            return left
        left[0] = self._copy(routed, 0, masks[0], new)
        if root.output.mode == "merge" and root.on_conflict == "skip" and len(lane.members) == 1 and root.plain:
            idle = left[0] & (candidates | ~first)
            self._counts[root.place].unchanged += int(idle.sum())
            left[0] &= ~idle
        for i, (child, parent) in enumerate(lane.children, len(lane.roots)):
            if parent is root and masks[i].any():
                fresh = np.isin(routed.visits[i], routed.visits[0][new]) & (routed.rounds[i] == 0)
                left[i] = self._copy(routed, i, masks[i], fresh & _copyable(child, routed.rows[i]))
        return left

    def _without_stored(self, routed: Routed, candidates: Mask) -> Mask | None:
        """Those of the first root's candidates whose keys the table lacks; None when it is not worth asking."""
        destination, rows = routed.lane.roots[0], routed.rows[0]
        hints = self._sink.hints[destination.place]
        key_filter = hints.key_filter  # another worker may drop it meanwhile
        suspects = key_filter.admit(routed.hashes[0]) if key_filter else None
        count = int(np.count_nonzero(candidates))
        if not count:
            return None
        if hints.spans_without_keys > 0:
            hints.spans_without_keys -= 1
            return None
        if self._is_past_stored(routed, candidates):
            return candidates
        if suspects is None:
            suspects = candidates
            if key_filter:
                key_filter.read_more(self._connection)
        else:
            self.guessed = True
            suspects &= candidates
            if np.count_nonzero(suspects) <= FEW_SUSPECTS * count:
                return candidates & ~suspects
        chosen = routed.by_key(0, suspects)
        stored = chosen[self._find_stored(destination, rows, chosen)]
        if len(stored) > MOSTLY_STORED * max(count, FEWEST_ROWS) and destination.updates:
            hints.spans_without_keys = SPANS_WITHOUT_ASKING
        new = candidates.copy()
        new[stored] = False
        return new

    def _is_past_stored(self, routed: Routed, candidates: Mask) -> bool:
        """Whether no stored key lies in the candidates' range, as with increasing ids."""
        destination = routed.lane.roots[0]
        hints = self._sink.hints[destination.place]
        if hints.spans_without_range > 0 or not self._sink.may_guess:
            hints.spans_without_range -= 1
            return False
        if self._any_between(destination, routed.rows[0], routed.by_key(0, candidates)[[0, -1]]):
            hints.overlaps, hints.misses = hints.overlaps + 1, 0
            hints.spans_without_range = SPANS_WITHOUT_ASKING if hints.overlaps > 2 else 0
            return False
        self.guessed, hints.overlaps, hints.misses = True, 0, hints.misses + 1
        if hints.misses > SPANS_WITHOUT_ASKING:
            hints.key_filter = None  # ranges serve, at less cost
        return True

    def _any_between(self, destination: Destination, rows: Rows, ends: Chosen) -> bool:
        """The ends are bytewise, and the column's collation may order otherwise. If that hides a stored key, the unique
        index fails the span, and ranges are not trusted again."""
        low, high = (", ".join(f"({array})[{end}]" for array in _arrays(destination)) for end in (1, 2))
        names = ", ".join(field.name for field in destination.index_key)
        query = (
            f"SELECT EXISTS (SELECT FROM {destination.relation.name} t"
            f" WHERE ({names}) BETWEEN ({low}) AND ({high}){self._sink.bounds(destination, rows)})"
        )
        return bool(wire.ask(self._connection, query, _encode_keys(destination, rows, ends))[0])

    def _find_stored(self, destination: Destination, rows: Rows, chosen: Chosen) -> NDArray[np.int32]:
        """Positions in `chosen`. OFFSET 0 keeps it one index probe a key, whatever the statistics say."""
        key = destination.index_key
        match = " AND ".join(f"t.{field.name} = k.{field.staged}" for field in key)
        query = (
            "SELECT coalesce(string_agg(int4send(n::int - 1), ''), '')"
            f" FROM unnest({', '.join(_arrays(destination))}) WITH ORDINALITY k({', '.join(f.staged for f in key)}, n)"
            f" WHERE EXISTS (SELECT FROM {destination.relation.name} t"
            f" WHERE {match}{self._sink.bounds(destination, rows)} OFFSET 0)"
        )
        return np.frombuffer(wire.ask(self._connection, query, _encode_keys(destination, rows, chosen))[0], ">i4")

    def _copy(self, routed: Routed, member: int, wanted: Mask, copied: Mask) -> Mask:
        """Returns the wanted rows that it did not copy."""
        if not copied.any():
            return wanted.copy()
        destination, rows = routed.lane.members[member], routed.rows[member]
        # A column with no values is left to the table's own default, unless the job has one instead.
        fields = [
            field
            for field, column in zip(destination.fields, rows.columns, strict=True)
            if not (field.as_text or column.null_count == len(column)) or (field.fill and not field.attribute.default)
        ]
        chosen = routed.in_writing_order(member, copied)
        wire.copy(
            self._connection,
            f"{destination.relation.name} ({', '.join(field.name for field in fields)})",
            [rows.columns[field.index] for field in fields],
            [field.wire_type for field in fields],
            chosen,
            [field.fill for field in fields],
        )
        self._counts[destination.place].inserted += len(chosen)
        return wanted & ~copied


def _copyable(destination: Destination, rows: Rows) -> Mask:
    """The rows for which the client can supply every value that COPY needs."""
    has_values = any(column.null_count < len(column) for column in rows.columns)
    able = np.full(len(rows.records), has_values and destination.inserts and not destination.relation.row_security)
    for field, column in zip(destination.fields, rows.columns, strict=True):
        left_out = column.null_count == len(column)
        if field.as_text and (not left_out or (field.default and not field.attribute.default)):
            able[:] = False
        elif field.varying_default and column.null_count and not left_out:
            able &= valid(column)
    return able


def _arrays(destination: Destination) -> list[str]:
    return [f"${i + 1}::{field.attribute.bare_type}[]" for i, field in enumerate(destination.index_key)]


def _encode_keys(destination: Destination, rows: Rows, chosen: Chosen) -> list[bytes]:
    return [_core.encode_array(rows.columns[field.index], field.wire_type, chosen) for field in destination.index_key]
