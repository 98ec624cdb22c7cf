"""The rows that one output makes of one block, and the values that rules compute over them."""

import binascii
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from fastclick import _core
from fastclick.plan import Fault, Selected
from fastclick.types import ColumnType

Mask = NDArray[np.bool_]


class Frame:
    """A row per row of the selection; or, once spread, per item of a list computed from those rows."""

    def __init__(self, selected: Selected, records: NDArray[np.int32]) -> None:
        self.selected = selected
        self.records = records
        self.origins: NDArray[np.int32] | None = None  # once spread, each item's row in the selection
        self.items: pa.Array = None
        self.positions: pa.Array = None
        self.columns: dict[str, pa.Array] = {}
        self.faults: list[Fault] = []
        self.rescues: list[tuple[str, NDArray[np.intp], pa.Array]] = []  # column, rows, originals
        self.scrubbed = selected.scrubbed

    def __len__(self) -> int:
        return len(self.records)

    def picked(self, position: int) -> pa.Array:
        column = self.selected.columns[position]
        return column if self.origins is None else column.take(self.origins)

    def spread(self, lists: pa.ListArray) -> None:
        lengths = lists.value_lengths().fill_null(0).to_numpy()
        self.origins = np.repeat(np.arange(len(lists), dtype=np.int32), lengths)
        self.items = lists.flatten()
        firsts = np.cumsum(lengths) - lengths
        self.positions = pa.array((np.arange(len(self.origins)) - firsts[self.origins] + 1).astype(np.int32))
        self.records = self.records[self.origins]
        self.columns = {}

    def fail(self, rows: Iterable[int], column: str, reason: str) -> None:
        self.faults += [Fault(row, column, reason, "") for row in rows]


class Value(NamedTuple):
    get: Callable[[Frame], pa.Array]
    type: ColumnType


def valid(array: pa.Array) -> Mask:
    """Where an array is not NULL. Unlike Arrow's own kernel, this does not import pyarrow.compute."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


def pack(columns: Sequence[pa.Array], rows: NDArray[np.integer]) -> bytes:
    return bytes(_core.pack_rows(columns, rows.astype(np.int32), np.array([len(rows)], np.int64))[0])


def take(array: pa.Array, rows: NDArray[np.integer]) -> pa.Array:
    """Arrow's own kernel imports pyarrow.compute, which adds 10 MB to every load that has a reject."""
    if pa.types.is_list(array.type):
        return array.take(rows)
    return _core.unpack_rows([pack([array], rows)] if len(rows) else [], [array.type])[0]


def has_value(array: pa.Array) -> Mask:
    """Where an array is neither NULL nor an empty string."""
    mask = valid(array)
    if array.type == pa.utf8() and len(array):
        offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
        mask &= offsets[1:] != offsets[:-1]
    return mask


def blank_to_null(array: pa.Array) -> pa.Array:
    return pc.if_else(has_value(array), array, None)


def hex_digits(array: pa.BinaryArray) -> pa.Array:
    validity, offsets, data = array.buffers()
    doubled = 2 * np.frombuffer(offsets, np.int32, array.offset + len(array) + 1)
    buffers = [validity, pa.py_buffer(doubled), pa.py_buffer(binascii.hexlify(data or b""))]
    return pa.Array.from_buffers(pa.utf8(), len(array), buffers, offset=array.offset)


def with_default(array: pa.Array, default: pa.Scalar) -> pa.Array:
    if array.null_count == len(array):
        return pa.repeat(default, len(array))
    return array.fill_null(default) if array.null_count else array
