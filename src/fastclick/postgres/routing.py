"""Sorts a span's rows into rounds. The client only routes: SQL alone decides what a row does to a stored one.

No key occurs twice in a round, and a key's rounds follow input order. So applying the rounds one after another gives
what applying the records one by one would.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastclick import _core
from fastclick.postgres.destination import Destination
from fastclick.postgres.wire import int4_array
from fastclick.tables import Rows

Mask = NDArray[np.bool_]
# Tells, by their hashes, which keys a span may have.
KeyTest = Callable[[NDArray[np.uint64]], Mask]


@dataclass(frozen=True)
class Lane:
    """Outputs that are routed by one key: those of one table, and their descendants."""

    roots: list[Destination]
    children: list[tuple[Destination, Destination]]  # each with the root that it descends from

    @property
    def members(self) -> list[Destination]:
        return [*self.roots, *(child for child, _ in self.children)]

    @property
    def routable(self) -> bool:
        """False where outputs of one table disagree on its key, so that only record by record is right."""
        return len({root.output.key for root in self.roots}) == 1


def find_lanes(destinations: Sequence[Destination]) -> list[Lane]:
    lanes: dict[str, Lane] = {}
    for destination in destinations:
        root = destination
        while root.output.parent is not None:
            root = destinations[root.output.parent]
        lane = lanes.setdefault(root.relation.name, Lane([], []))
        if root is destination:
            lane.roots.append(root)
        else:
            lane.children.append((destination, root))
    return list(lanes.values())


class Routed:
    """One lane's rows in one span. The lists run parallel to the lane's members."""

    def __init__(self, lane: Lane, rows: Sequence[Rows]) -> None:
        self.lane = lane
        self.rows = [rows[member.place] for member in lane.members]
        self._key = lane.roots[0].key if lane.routable else []
        self._orders: dict[int, NDArray[np.int32]] = {}

    @cached_property
    def hashes(self) -> list[NDArray[np.uint64]]:
        return [_core.hash_keys(keys) for keys in self._keys] if self._key else []

    @property
    def key_test(self) -> KeyTest:
        return partial(_core.find_hashes, among=self.hashes)

    def shared_with(self, earlier: Sequence[KeyTest]) -> list[Mask]:
        """The rows whose keys may also occur in earlier spans."""
        shared = [np.zeros(len(rows.records), bool) for rows in self.rows]
        for may_have in earlier:
            for mask, hashes in zip(shared, self.hashes, strict=False):
                mask |= may_have(hashes)
        return shared

    def by_key(self, member: int, mask: Mask) -> NDArray[np.int32]:
        """A member's rows within a mask, in the order of its index."""
        if member not in self._orders:
            key = self.lane.members[member].index_key
            self._orders[member] = _core.sort_keys([self.rows[member].columns[field.index] for field in key])
        order = self._orders[member]
        return order[mask[order]]

    def in_writing_order(self, member: int, mask: Mask) -> NDArray[np.int32]:
        """By key where no one can tell, since the index is then walked once, in order."""
        destination = self.lane.members[member]
        if destination.order_shows or not destination.key:
            return np.flatnonzero(mask).astype(np.int32)
        return self.by_key(member, mask)

    @cached_property
    def rounds(self) -> list[NDArray[np.int32]]:
        if not self._key:
            return [np.zeros(len(rows.records), np.int32) for rows in self.rows]
        if len(self.rows) == 1:
            return [_core.number_keys(self._keys[0])[1]]
        # A record's rows for one key take their turn together, and repeats within the record come after.
        visits = np.unique(np.concatenate(self.visits))
        turns = np.arange(len(visits)) - np.searchsorted(visits, visits >> 32 << 32)
        repeats = [
            _core.number_keys([int4_array(rows.records), *(rows.columns[field.index] for field in member.key)])[1]
            for member, rows in zip(self.lane.members, self.rows, strict=True)
        ]
        width = 1 + max(int(each.max(initial=0)) for each in repeats)
        return [
            (turns[np.searchsorted(visits, own)] * width + repeat).astype(np.int32)
            for own, repeat in zip(self.visits, repeats, strict=True)
        ]

    @cached_property
    def visits(self) -> list[NDArray[np.int64]]:
        """Each row's key and record, as one number."""
        groups = _core.number_keys([pa.concat_arrays(parts) for parts in zip(*self._keys, strict=True)])[0]
        records = np.concatenate([rows.records for rows in self.rows])
        bounds = np.cumsum([len(rows.records) for rows in self.rows])
        return np.split(groups.astype(np.int64) << 32 | records, bounds[:-1])

    @cached_property
    def _keys(self) -> list[list[pa.Array]]:
        types = [self.rows[0].columns[field.index].type for field in self._key]
        return [
            [_as_type(rows.columns[field.index], type) for field, type in zip(member.key, types, strict=False)]
            for member, rows in zip(self.lane.members, self.rows, strict=True)
        ]


def _as_type(array: pa.Array, type: pa.DataType) -> pa.Array:
    return array if array.type == type else array.cast(type)
