"""One output, bound to the input's fields and to its table: what it asks of the parser, and its rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastclick.errors import UsageError
from fastclick.jobs.flags import find_name, where_conditions
from fastclick.jobs.frame import Frame, Mask, has_value
from fastclick.jobs.layout import Layout
from fastclick.jobs.model import RuleError
from fastclick.jobs.rests import add_to_rest
from fastclick.jobs.scope import Context, Scope
from fastclick.options import Rules
from fastclick.plan import Fault, Selected, Selection
from fastclick.tables import Column, Output, Reject, Rows
from fastclick.types import JSONB, TEXT, ColumnType, arrow_type, parse_type

_SUMMABLE = ("int2", "int4", "int8", "float4", "float8", "numeric")


@dataclass
class Made:
    """An output's rows, before it is known which records are rejected."""

    rows: Rows
    wanted: Mask | None  # None for all
    rejects: list[Reject]
    scrubbed: int
    rescued: int

    def wanted_records(self) -> NDArray[np.int32]:
        return self.rows.records if self.wanted is None else self.rows.records[self.wanted]


class BoundOutput:
    def __init__(
        self, layout: Layout, context: Context, flags: Rules, parent: int | None, types: Mapping[str, ColumnType]
    ) -> None:
        """`types` are those that other outputs have settled, for columns with none of their own."""
        rules = layout.rules
        self._layout, self._context = layout, context
        scope = Scope(layout, {**types, **_declared_types(layout, flags)}, context)
        self._lists = scope.each(rules.each) if rules.each and not rules.each_path else None
        self._values = [
            scope.defaulted(name) if rules.sums or name in rules.key else scope.column(name) for name in layout.stored
        ]
        columns = [self._column(name, value.type) for name, value in zip(layout.stored, self._values, strict=True)]
        self._required = [
            (position, column.name)
            for position, column in enumerate(columns)
            if column.required and column.default is None and (column.name in rules.key or rules.on_missing != "reject")
        ]
        self._where, self._unless = scope.tests(rules.where), scope.tests(rules.unless)
        for name, values in where_conditions(flags).items():
            self._where.append(
                scope.field_test(f"/{name}" if rules.each_path and name[0] not in "/$" else name, values)
            )
        self.selection = Selection(tuple(scope.picks), rules.each_path, rest=layout.rest is not None)
        self._guessed = {pick.name for pick in scope.picks if pick.guessed and pick.type != TEXT}
        if layout.rest:
            columns.append(Column(layout.rest, _table_types(layout).get(layout.rest, JSONB)))
        self.output = Output(
            rules.name, rules.name, tuple(columns), tuple(rules.key),
            rules.on_conflict or "update", rules.on_missing or "insert", rules.newest, parent, layout.rest,
            tuple(rules.time), context.zone, inferred=rules.rest == "columns",
        )  # fmt: skip

    def _column(self, name: str, type: ColumnType) -> Column:
        rule = self._layout.rules.columns[name]
        if rule.combine in ("sum", "count") and type.kind not in _SUMMABLE:
            raise RuleError(f"{name} is {type.sql}, which cannot be summed; give it a numeric type", "columns", name)
        if rule.combine in ("min", "max") and type.kind in ("array", "json", "jsonb", "inet", "cidr", "enum"):
            raise RuleError(f"{name} is {type.sql}, of which combine cannot find the {rule.combine}", "columns", name)
        default = rule.default
        try:
            if default is not None:
                self._context.constant(default, name, type)
        except UsageError:
            # A built-in job's default gives way to a table that cannot hold it, such as an enum without that label.
            if not self._context.source.built_in:
                raise
            default = None
        return Column(name, type, default, rule.required or name in self._layout.rules.key, rule.combine, rule.join)

    def make(self, selected: Selected, every_record: NDArray[np.int32], with_parent: Mask | None) -> Made:
        records = every_record if selected.records is None else selected.records
        frame = Frame(selected, records)
        rejects: list[Reject] = []
        if self._lists:
            lists = self._lists(frame)
            rejects += _take_rejects(frame, None)
            frame.spread(lists)
        wanted = self._wanted(frame, with_parent)
        # Where a condition cannot be computed, nobody can say that the output does not want the record.
        rejects += _take_rejects(frame, None)
        if wanted is not None and not wanted.any():
            empty = [pa.nulls(0, arrow_type(column.type)) for column in self.output.columns]
            return Made(Rows(empty, records[:0]), None, rejects, 0, 0)
        columns = [value.get(frame) for value in self._values]
        for position, name in self._required:
            frame.fail(np.flatnonzero(~has_value(columns[position])).tolist(), name, "a value is required")
        if self._layout.rest:
            columns.append(add_to_rest(frame.picked(-1), frame.rescues))
        faults = map(self._explained, selected.faults)
        rejects += _rejects(faults, records, _wanted_origins(frame, wanted, len(records)))
        rejects += _take_rejects(frame, wanted)
        rescued = selected.rescued + sum(len(rows) for _, rows, _ in frame.rescues)
        return Made(Rows(columns, frame.records), wanted, rejects, frame.scrubbed, rescued)

    def _explained(self, fault: Fault) -> Fault:
        if fault.column not in self._guessed:
            return fault
        return fault._replace(reason=f"{fault.reason} (the type was inferred, and can be given)")

    def _wanted(self, frame: Frame, with_parent: Mask | None) -> Mask | None:
        masks = [test(frame) for test in self._where]
        if self._unless:
            masks.append(~np.logical_and.reduce([test(frame) for test in self._unless]))
        if with_parent is not None:
            masks.append(with_parent[frame.records])
        return np.logical_and.reduce(masks) if masks else None


def _table_types(layout: Layout) -> dict[str, ColumnType]:
    return {column.name: column.type for column in layout.table.columns} if layout.table else {}


def _declared_types(layout: Layout, flags: Rules) -> dict[str, ColumnType]:
    columns = layout.rules.columns
    written = {name: rule.type for name, rule in columns.items()}
    written |= {find_name(name, columns) or name: type for name, type in flags.type.items()}
    return {name: parse_type(type) for name, type in written.items() if type} | _table_types(layout)


def _wanted_origins(frame: Frame, wanted: Mask | None, size: int) -> Mask | None:
    """The rows of the selection from which some wanted row comes."""
    if frame.origins is None:
        return wanted
    origins = np.zeros(size, np.bool_)
    origins[frame.origins if wanted is None else frame.origins[wanted]] = True
    return origins


def _rejects(faults: Iterable[Fault], records: NDArray[np.int32], wanted: Mask | None) -> list[Reject]:
    return [
        Reject(int(records[row]), f"{column}: {reason}", excerpt)
        for row, column, reason, excerpt in faults
        if wanted is None or wanted[row]
    ]


def _take_rejects(frame: Frame, wanted: Mask | None) -> list[Reject]:
    faults, frame.faults = frame.faults, []
    return _rejects(faults, frame.records, wanted)
