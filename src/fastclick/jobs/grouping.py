"""Groups the rows of a summing output by its key."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from fastclick import _core
from fastclick.errors import FastclickError
from fastclick.jobs.frame import valid
from fastclick.plan import Pick, Spelling
from fastclick.tables import Column, Output

Groups = NDArray[np.int32]

_WIDEST_DECIMAL = 76


def group_rows(output: Output, parts: Sequence[list[pa.Array]]) -> list[pa.Array]:
    """One row per key, in order of first appearance. The result can be grouped again, with further rows."""
    arrays = parts[0] if len(parts) == 1 else [pa.concat_arrays(chunks) for chunks in zip(*parts, strict=True)]
    columns = list(zip(output.columns, arrays, strict=True))
    groups, occurrences = _core.number_keys([array for column, array in columns if column.name in output.key])
    firsts = np.flatnonzero(occurrences == 0)
    if len(firsts) == len(groups):
        return list(arrays)
    first_rows = pa.array(firsts)
    return [
        combine(column, array, groups, len(firsts)) if column.combine or array.null_count else array.take(first_rows)
        for column, array in columns
    ]


def combine(column: Column, array: pa.Array, groups: Groups, count: int) -> pa.Array:
    """One value for each of `count` groups. NULLs take no part, and without `combine` the first value stays."""
    if column.combine is None:
        rows = np.flatnonzero(valid(array))
        firsts = np.full(count, len(array))
        np.minimum.at(firsts, groups[rows], rows)
        return array.take(pa.array(firsts, mask=firsts == len(array)))
    if column.combine == "list":
        return _gather(array, groups, count, column.join)
    function = "sum" if column.combine == "count" else column.combine
    try:
        if function == "sum" and pa.types.is_integer(array.type) and _sums_stay_small(array):
            totals = np.zeros(count, np.int64)
            np.add.at(totals, groups, array.to_numpy().astype(np.int64, copy=False))
            return pa.array(totals, array.type)
        results = _aggregate(function, _widened(column, array), groups)
        if array.type == pa.utf8():
            # Arrow would write a small decimal with an exponent.
            return _core.convert(results.cast(pa.utf8()), Pick(column.name, (), column.type), Spelling()).columns[0]
        return results.cast(array.type)
    except pa.ArrowInvalid:
        raise FastclickError(f"the {function} of {column.name} does not fit the type {column.type.sql}") from None


def _sums_stay_small(array: pa.Array) -> bool:
    if array.null_count:
        return False
    values = array.to_numpy()
    return max(int(values.max()), -int(values.min())) * len(values) < 1 << 63


def as_numbers(column: Column, array: pa.Array) -> pa.Array:
    """A numeric without a precision is held as text, which neither adds nor orders as its numbers do."""
    if column.type.kind != "numeric" or array.type != pa.utf8():
        return array
    fractions = pc.binary_length(pc.replace_substring_regex(array, r"^[^.]*\.?", ""))
    return array.cast(pa.decimal256(_WIDEST_DECIMAL, min(pc.max(fractions).as_py() or 0, _WIDEST_DECIMAL)))


def _widened(column: Column, array: pa.Array) -> pa.Array:
    """Arrow's sums wrap around in silence, so they get more room than they can use."""
    if pa.types.is_integer(array.type) or pa.types.is_decimal(array.type):
        return array.cast(pa.decimal256(_WIDEST_DECIMAL, getattr(array.type, "scale", 0)))
    return as_numbers(column, array)


def _aggregate(function: str, array: pa.Array, groups: Groups) -> pa.Array:
    table = pa.table({"group": groups, "value": array}).group_by("group", use_threads=False)
    return table.aggregate([("value", function)]).sort_by("group")[f"value_{function}"].combine_chunks()


def _gather(array: pa.Array, groups: Groups, count: int, join: str | None) -> pa.Array:
    rows = np.flatnonzero(valid(array))
    rows = rows[np.argsort(groups[rows], kind="stable")]
    bounds = np.searchsorted(groups[rows], np.arange(count + 1)).astype(np.int32)
    ordered = array.take(rows)
    if join is None:
        return pa.ListArray.from_arrays(ordered.offsets.take(bounds), ordered.values)
    return pc.binary_join(pa.ListArray.from_arrays(bounds, ordered, mask=pa.array(np.diff(bounds) == 0)), join)
