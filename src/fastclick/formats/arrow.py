"""Arrow record batches as a source: each row is a record, and each column a field."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from fastclick import _core
from fastclick.errors import UsageError
from fastclick.formats.format import Format, field_key
from fastclick.options import Reading
from fastclick.plan import Parsed, Pick, Plan, Selected, Selection, Spelling
from fastclick.types import JSONB, TEXT, arrow_type, from_arrow


def ArrowFormat(schema: pa.Schema) -> Format:
    """A format whose parser takes a record batch as its block. A record's start is its row in the batch."""
    types = {field.name: from_arrow(field.type) for field in schema}
    return Format("arrow", Reading(), _ArrowParser, fields=tuple(schema.names), types=types)


@dataclass
class _ArrowParser:
    plan: Plan

    def parse(self, block: Any, final: bool) -> Parsed:
        rows = np.arange(block.num_rows, dtype=np.int64)
        unused = set(block.schema.names)
        selections = [self._select(block, selection, unused) for selection in self.plan.selections]
        return Parsed(block.num_rows, rows, rows + 1, selections, [], np.empty(0, np.int32), False, unused, [])

    def _select(self, batch: pa.RecordBatch, selection: Selection, unused: set[str]) -> Selected:
        if selection.each is not None and batch.num_rows:
            raise UsageError("with an Arrow source, each takes no path; name a list column as each: {sql: COLUMN}")
        selected = Selected([], None, [], 0, 0)
        rest = dict(zip(batch.schema.names, batch.columns, strict=True))
        rescued = {}
        for pick in selection.picks:
            found = {path: array for path in pick.paths if (array := _follow(batch, path)) is not None}
            original = self._first_with_value(list(found.values()), pick, batch.num_rows)
            converted = self._convert(original, pick, selected)
            selected.columns += converted.columns
            for name in filter(None, (_find(batch.schema.names, path.removeprefix("/")) for path in found)):
                unused.discard(name)
                if pick.consumes:
                    rest.pop(name, None)
                if converted.rescued:
                    rescued[name] = _only_where(original, converted.columns[0].is_null())
        if selection.rest:
            unused.clear()
            selected.columns.append(self._rest(rescued | rest, batch.num_rows, selected))
        return selected

    def _convert(self, array: pa.Array, pick: Pick, totals: Selected) -> Selected:
        converted = _core.convert(array, replace(pick, guessed=False), self.plan.spelling)
        totals.faults += converted.faults
        totals.scrubbed += converted.scrubbed
        totals.rescued += converted.rescued
        return converted

    def _first_with_value(self, arrays: list[pa.Array], pick: Pick, rows: int) -> pa.Array:
        if len(arrays) < 2:
            return arrays[0] if arrays else pa.nulls(rows, arrow_type(pick.type))
        texts = [_core.convert(array, Pick(pick.name, (), TEXT), self.plan.spelling).columns[0] for array in arrays]
        return pc.coalesce(*(_only_where(text, pc.not_equal(text, "")) for text in texts))

    def _rest(self, fields: dict[str, pa.Array], rows: int, totals: Selected) -> pa.Array:
        """Each row's fields that have a value, as a JSON object; NULL if none has."""
        fields = {name: array for name, array in fields.items() if array.null_count < rows}
        if not fields:
            return pa.nulls(rows, pa.utf8())
        members = []
        for name, array in fields.items():
            member = _json_member(name, array)
            totals.faults += member.faults
            totals.scrubbed += member.scrubbed
            members.append(pc.if_else(array.is_valid(), member.columns[0], ""))
        joined = pc.binary_join_element_wise(*members, "}", "")
        return _only_where(pc.binary_replace_slice(joined, 0, 1, "{"), pc.not_equal(joined, "}"))


def _json_member(name: str, array: pa.Array) -> Selected:
    """Each value as the text `,"name":value`."""
    member = _core.convert(pa.StructArray.from_arrays([array], [name]), Pick(name, (), JSONB), Spelling())
    unclosed = pc.binary_slice(member.columns[0].view(pa.binary()), 0, -1).view(pa.utf8())
    return replace(member, columns=[pc.binary_replace_slice(unclosed, 0, 1, ",")])


def _find(names: list[str], name: str) -> str | None:
    return name if name in names else next((each for each in names if field_key(each) == field_key(name)), None)


def _follow(batch: pa.RecordBatch, path: str) -> pa.Array | None:
    """A column, or a field within struct columns."""
    names, arrays, array = batch.schema.names, batch.columns, None
    for step in [path] if _find(names, path) is not None else path.strip("/").split("/"):
        name = _find(names, step)
        if name is None:
            return None
        array = arrays[names.index(name)]
        names, arrays = (array.type.names, array.flatten()) if pa.types.is_struct(array.type) else ([], [])
    return array


def _only_where(array: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, array, None)
