"""Copies rows with new keys straight into their table. The server is the bottleneck, and staging doubles its work."""

from collections.abc import Sequence

import numpy as np

from fastclick import _core
from fastclick.jobs.frame import valid
from fastclick.postgres import asking, merge, wire
from fastclick.postgres.asking import Chosen
from fastclick.postgres.connection import Connection
from fastclick.postgres.destination import Destination
from fastclick.postgres.routing import Mask, Routed
from fastclick.postgres.sink import Sink
from fastclick.report import OutputCounts
from fastclick.tables import Rows

# A question whose answer was of no use is not asked for this many spans.
SPANS_WITHOUT_ASKING = 7
# With this share of keys stored, staging all rows costs less than finding the new ones. Fewer rows are no evidence.
MOSTLY_STORED, FEWEST_ROWS = 0.7, 1000
# Up to this share of rows whose keys may be stored are staged without asking whether they are.
FEW_SUSPECTS = 0.03
# Where ranges of a span's sorted keys start, as shares of them, and then where all end. Old keys are most often few.
RANGE_STARTS = np.array([*np.arange(8) / 256, *np.arange(1, 25) / 32, 1])
_NONE = np.empty(0, np.int32)


class DirectCopy(wire.Copy):
    def __init__(self, connection: Connection, sink: Sink, counts: Sequence[OutputCounts]) -> None:
        super().__init__(connection)
        self.guessed = False  # took keys for new without asking about each
        self._sink = sink
        self._counts = counts

    def _to_ask(self) -> Connection:
        self.close()
        return self._connection

    def copy_new(self, routed: Routed, masks: Sequence[Mask], scattered: bool = False) -> list[Mask]:
        """Copies those of the masks' rows that can collide with nothing, and returns the others.

        `scattered`: the keys are known to lie among stored ones, now or soon.
        """
        lane, left = routed.lane, list(masks)
        root, rows = lane.roots[0], routed.rows[0]
        if not root.key:
            for i, member in enumerate(lane.members):
                left[i] = self._copy(routed, i, masks[i], masks[i] & _copyable(member, routed.rows[i]))
            return left

        first = masks[0] & (routed.rounds[0] == 0)
        candidates = first & _copyable(root, rows)
        if (known := self._sort_out(routed, candidates, scattered)) is None:
            return left
        new, stored = known
        left[0] = self._copy(routed, 0, masks[0], new)
        if root.output.mode == "merge" and root.on_conflict == "skip" and len(lane.members) == 1 and root.plain:
            idle = left[0] & ~first
            idle[stored] = True
            self._counts[root.place].unchanged += int(idle.sum())
            left[0] &= ~idle
        for i, (child, parent) in enumerate(lane.children, len(lane.roots)):
            if parent is root and masks[i].any():
                fresh = np.isin(routed.visits[i], routed.visits[0][new]) & (routed.rounds[i] == 0)
                left[i] = self._copy(routed, i, masks[i], fresh & _copyable(child, routed.rows[i]))
        return left

    def _sort_out(self, routed: Routed, candidates: Mask, scattered: bool) -> tuple[Mask, Chosen] | None:
        """Of the first root's candidates, the new ones and the stored ones; None when it is not worth asking.

        A few may be in neither: only staging will tell what they are.
        """
        destination, rows = routed.lane.roots[0], routed.rows[0]
        hints = self._sink.hints[destination.place]
        key_filter = hints.key_filter  # another worker may drop it meanwhile
        admitted = key_filter.admit(routed.hashes[0]) if key_filter else None
        count = int(np.count_nonzero(candidates))
        if not count:
            return None
        suspects = candidates.copy()
        if not scattered:
            suspects[self._past_stored(routed, candidates)] = False
        if admitted is not None:
            self.guessed = True
            suspects &= admitted
        elif key_filter and hints.streak <= 0:
            key_filter.read_more(self._to_ask())
        asked = int(np.count_nonzero(suspects))
        if asked <= FEW_SUSPECTS * count or hints.spans_without_keys > 0:
            hints.spans_without_keys -= 1
            return candidates & ~suspects, _NONE
        stored = self._find_stored(destination, rows, routed.by_key(0, suspects))
        if len(stored) > MOSTLY_STORED * max(asked, FEWEST_ROWS) and destination.updates:
            hints.spans_without_keys = SPANS_WITHOUT_ASKING
        new = candidates.copy()
        new[stored] = False
        return new, stored

    def _past_stored(self, routed: Routed, candidates: Mask) -> Chosen:
        """The last candidates by key, from a place on where no stored key lies among them.

        With increasing ids those are the new ones, also where updates to earlier rows are mixed in.
        """
        destination = routed.lane.roots[0]
        hints = self._sink.hints[destination.place]
        if hints.spans_without_range > 0 or not self._sink.may_guess:
            hints.spans_without_range -= 1
            return _NONE
        ordered = routed.by_key(0, candidates)
        places = (RANGE_STARTS * (len(ordered) - 1)).astype(np.intp)
        if (first := self._first_free_range(destination, routed.rows[0], ordered[places])) is None:
            hints.streak = min(hints.streak, 0) - 1
            hints.spans_without_range = SPANS_WITHOUT_ASKING if hints.streak < -2 else 0
            return _NONE
        self.guessed, hints.streak = True, max(hints.streak, 0) + 1
        if hints.streak > SPANS_WITHOUT_ASKING:
            hints.key_filter = None  # ranges serve, at less cost
        return ordered[places[first] :]

    def _first_free_range(self, destination: Destination, rows: Rows, edges: Chosen) -> int | None:
        """Each range runs from one of the edges to the last. Free ones hold no stored key.

        The edges are in bytewise order, and the column's collation may order otherwise. If that hides a stored key, the
        unique index fails the span, and ranges are not trusted again.
        """
        key = destination.index_key
        arrays, last = asking.arrays(key), len(edges)
        low, high = (", ".join(f"({array})[{edge}]" for array in arrays) for edge in ("n", last))
        names = ", ".join(f"t.{field.name}" for field in key)
        query = (
            f"SELECT (SELECT n - 1 FROM generate_series(1, {last - 1}) s(n) WHERE NOT EXISTS ("
            f"SELECT FROM {destination.relation.name} t"
            f" WHERE ({names}) BETWEEN ({low}) AND ({high}){self._sink.bounds(destination, rows)} OFFSET 0) LIMIT 1)"
        )
        first: int | None = wire.ask(self._to_ask(), query, asking.encode(key, rows, edges))[0]
        return first

    def _find_stored(self, destination: Destination, rows: Rows, chosen: Chosen) -> Chosen:
        stored = merge.stored(destination.within(self._sink.bounds(destination, rows)))
        return asking.select_rows(self._to_ask(), destination.index_key, rows, chosen, stored)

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
        tuples = _core.CopyEncoder(
            [rows.columns[field.index] for field in fields],
            [field.wire_type for field in fields],
            chosen,
            [field.fill for field in fields],
        )
        self.send(f"{destination.relation.name} ({', '.join(field.name for field in fields)})", tuples)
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
