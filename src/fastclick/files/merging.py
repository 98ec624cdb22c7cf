"""Merges the rows of a file that share a key, by the rules that tables follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from fastclick import _core
from fastclick.jobs import group_rows
from fastclick.jobs.frame import Mask, valid
from fastclick.jobs.grouping import as_numbers
from fastclick.jobs.rests import merge_objects
from fastclick.tables import Column, Output
from fastclick.types import INT8

# Columns that travel with the rows. PostgreSQL allows no name this long, so they clash with none of a job's.
ROW, HASH, RECORD, OUTPUT, SOURCE, LINE = (
    name.ljust(64, "#") for name in ("row", "hash", "record", "output", "source", "line")
)
Positions = NDArray[np.intp]


@dataclass
class Merged:
    rows: pa.Table  # one per key, with the ROW of the first and the RECORD of the last that applied
    missing: pa.Table  # rows that may only update, and came before any row with their key
    repeated: pa.Table  # rows that may only insert, and came after one


def sum_rows(outputs: Sequence[Output], columns: Sequence[Column], table: pa.Table) -> Merged:
    carried = [Column(name, INT8) for name in table.column_names[len(columns) :]]
    grouped = group_rows(replace(outputs[0], columns=(*columns, *carried)), [_arrays(table)])
    return Merged(pa.table(grouped, schema=table.schema), table[:0], table[:0])


def merge_rows(outputs: Sequence[Output], columns: Sequence[Column], table: pa.Table) -> Merged:
    """Rows with the same key must be in input order. The result can be merged again, with later rows after it."""
    groups, _ = _core.number_keys(_arrays(table.select(outputs[0].key)))
    order = np.argsort(groups, kind="stable")
    return _Merge(outputs, columns, table.take(order), groups[order]).result()


def _arrays(table: pa.Table) -> list[pa.Array]:
    return [column.combine_chunks() for column in table.columns]


class _Merge:
    """Works on rows that are sorted by group."""

    def __init__(
        self, outputs: Sequence[Output], columns: Sequence[Column], table: pa.Table, groups: NDArray[np.int32]
    ) -> None:
        self.outputs, self.columns, self.table, self.groups = outputs, columns, table, groups
        self.arrays = dict(zip(table.column_names, _arrays(table), strict=True))
        self.positions = np.arange(len(table))
        self.starts = np.flatnonzero(np.diff(groups, prepend=-1))

    def result(self) -> Merged:
        inserts = self._rows_of([output.on_missing == "insert" for output in self.outputs])
        firsts = np.minimum.reduceat(np.where(inserts, self.positions, len(inserts)), self.starts)
        present = firsts < len(inserts)
        later = self.positions > firsts[self.groups]
        updates = later & self._rows_of([output.on_conflict in ("update", "replace") for output in self.outputs])
        applied = self._newest((self.positions == firsts[self.groups]) | updates)
        merged = {column.name: self._column(column.name, applied, present) for column in self.columns}
        for name in self.table.column_names[len(self.columns) :]:
            merged[name] = self.arrays[name].take((self._last(applied) if name == RECORD else firsts)[present])
        refused = later & self._rows_of([output.on_conflict == "reject" for output in self.outputs])
        missing = self.table.filter(self.positions < firsts[self.groups])
        return Merged(pa.table(merged, schema=self.table.schema), missing, self.table.filter(refused))

    def _rows_of(self, chosen: list[bool]) -> Mask:
        rows: Mask = np.array(chosen)[self.arrays[OUTPUT].to_numpy()]
        return rows

    def _last(self, rows: Mask) -> Positions:
        """For each group, the last of these rows; -1 if it has none."""
        return np.maximum.reduceat(np.where(rows, self.positions, -1), self.starts)

    def _newest(self, applied: Mask) -> Mask:
        """Leaves out the rows whose `newest` is lower than one before them."""
        for column in self.columns:
            judged = self._rows_of([output.newest == column.name for output in self.outputs])
            if judged.any():
                array = self.arrays[column.name]
                ranks = pc.rank(as_numbers(column, array), tiebreaker="dense").to_numpy().astype(np.int64)
                scores = np.where(applied & valid(array), ranks, 0) + self.groups.astype(np.int64) * (len(array) + 1)
                applied = applied & ~(judged & valid(array) & (scores < np.maximum.accumulate(scores)))
        return applied

    def _column(self, name: str, applied: Mask, present: Mask) -> pa.Array:
        array = self.arrays[name]
        owners = [any(column.name == name for column in output.columns) for output in self.outputs]
        replaces = applied & self._rows_of(owners) & self._rows_of([o.on_conflict == "replace" for o in self.outputs])
        writes = applied & valid(array)
        last = self._last(writes | replaces)[present]
        result = array.take(pa.array(last, mask=last < 0))
        if any(output.rest == name for output in self.outputs):
            return self._merge_rests(
                array, writes & (self.positions >= self._last(replaces)[self.groups]), result, present
            )
        return result

    def _merge_rests(self, rests: pa.Array, counted: Mask, lasts: pa.Array, present: Mask) -> pa.Array:
        counts = np.bincount(self.groups[counted], minlength=len(present))
        several = counts > 1
        offsets = np.concatenate([[0], np.cumsum(counts[several])]).astype(np.int32)
        objects = pa.ListArray.from_arrays(offsets, rests.filter(counted & several[self.groups])).to_pylist()
        return pc.replace_with_mask(lasts, several[present], pa.array(list(map(merge_objects, objects)), pa.utf8()))
