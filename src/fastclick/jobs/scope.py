"""Compiles one output's rules to picks for the tokenizer, and to functions of a Frame for all the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from fastclick import _core
from fastclick.errors import UsageError
from fastclick.jobs import sql
from fastclick.jobs.flags import find_name
from fastclick.jobs.frame import Frame, Mask, Value, blank_to_null, has_value, hex_digits, valid, with_default
from fastclick.jobs.functions import FUNCTIONS, RAW_TEXT, Setting
from fastclick.jobs.jobfile import JobFile, load_job
from fastclick.jobs.layout import Layout
from fastclick.jobs.model import Conditions, Rule, RuleError, template_parts
from fastclick.jobs.sample import Sample
from fastclick.plan import Pick, Spelling
from fastclick.types import INT4, INT8, TEXT, ColumnType, array_of, arrow_type, from_arrow, parse_type

Test = Callable[[Frame], Mask]

# Whatever an expression gives. Like RAW_TEXT, it equals no column's type, and so always passes the column builders.
SQL_RESULT = ColumnType("other", "sql result")


@dataclass(frozen=True)
class Context:
    """What the outputs of one binding share."""

    source: JobFile
    sample: Sample
    spelling: Spelling
    constants: Mapping[str, str]
    constants_used: set[str]

    @property
    def zone(self) -> str:
        return self.source.job.zone or "UTC"

    def constant(self, text: str, column: str, type: ColumnType) -> pa.Scalar:
        """A value from a job or a flag. It is spelled the usual way, however the input spells its own."""
        converted = _core.convert([text], Pick(column, (), type), Spelling(timezone=self.spelling.timezone))
        if converted.faults:
            raise UsageError(f"{column} cannot be {text!r}: {converted.faults[0].reason}")
        return converted.columns[0][0]


class Scope:
    def __init__(self, layout: Layout, types: Mapping[str, ColumnType], context: Context) -> None:
        self.picks: dict[Pick, int] = {}  # with their positions
        self._layout, self._types, self._context = layout, types, context
        self._rules = layout.rules.columns
        self._positions = {name: position for position, name in enumerate(self._rules)}
        self._each = layout.rules.each_path
        self._columns: dict[str, Value] = {}
        self._item_fields: dict[str, Value] = {}
        self._asking = Pick("", (), TEXT)  # the name and flags for the picks of the rule being compiled

    def column(self, name: str) -> Value:
        """A column before its default. It is computed once per frame, however many rules name it."""
        if name not in self._columns:
            try:
                value = self._compile_column(name, self._rules[name])
            except UsageError as error:
                raise RuleError(str(error), *getattr(error, "place", ("columns", name))) from None

            def get(frame: Frame) -> pa.Array:
                if name not in frame.columns:
                    frame.columns[name] = value.get(frame)
                return frame.columns[name]

            self._columns[name] = Value(get, value.type)
        return self._columns[name]

    def defaulted(self, name: str) -> Value:
        value, text = self.column(name), self._rules[name].default
        if text is None:
            return value
        default = self._context.constant(text, name, value.type)
        return Value(lambda frame: with_default(value.get(frame), default), value.type)

    def each(self, rule: Rule) -> Callable[[Frame], pa.Array]:
        """Compiles the list that gives the output its rows; from here on, its items' fields hide the record's."""
        items = FUNCTIONS[rule.calls[-1][0]].items if rule.calls else None
        with self._asking_for(Pick("each", (), TEXT)):
            if items or rule.sql is None:
                lists, item_type = self._applied("", rule, None).get, None
            else:
                lists, list_type = self._run_sql(rule.sql)
                if not pa.types.is_list(list_type):
                    raise UsageError(f"each needs a list, and its sql gives {list_type}")
                item_type = list_type.value_type
                members = item_type if pa.types.is_struct(item_type) else ()
                items = {member.name: _unchecked(member.type) for member in members}
        for name, type in (items or {}).items():
            self._item_fields[name] = Value(_member(name), type)
        self._item_fields["$index"] = Value(lambda frame: frame.positions, INT4)
        self._item_fields["."] = Value(lambda frame: frame.items, _unchecked(item_type or pa.struct([])))
        return lists

    def tests(self, conditions: Conditions) -> list[Test]:
        tests = []
        for name, values in conditions.items():
            with self._asking_for(Pick(name, (), TEXT, consumes=False)):
                if name == "sql" and values:
                    tests += [self._sql_test(expression) for expression in values]
                else:
                    tests.append(self.field_test(name, values))
        return tests

    def field_test(self, name: str, values: Sequence[str] | None) -> Test:
        with self._asking_for(Pick(name, (), TEXT, consumes=False)):
            is_column = name in self._rules and name not in self._rules[name].sources(name) and not self._is_field(name)
            value = self._as(self.defaulted(name), TEXT) if is_column else self._field([name], TEXT)
        if not values:
            return lambda frame: has_value(value.get(frame))
        allowed = pa.array(values, pa.utf8())
        return lambda frame: pc.is_in(value.get(frame), allowed).to_numpy(zero_copy_only=False)

    @contextmanager
    def _asking_for(self, pick: Pick) -> Iterator[None]:
        outer, self._asking = self._asking, pick
        try:
            yield
        finally:
            self._asking = outer

    def _compile_column(self, name: str, rule: Rule) -> Value:
        type = self._types.get(name)
        if rule.combine == "count":
            return self._constant("1", type or INT8, name)
        if rule.combine == "list":
            return self._list_item(name, rule, type)
        return self._typed(name, rule, type)

    def _typed(self, name: str, rule: Rule, type: ColumnType | None) -> Value:
        in_key, guessed = name in self._layout.rules.key, name in self._layout.guessed
        sources = rule.sources(name)
        if sources and not (rule.apply or rule.values) and all(self._is_input(each, name) for each in sources):
            final = type or self._infer(sources)
            rescue = (rule.rescue or guessed) and not in_key and final != TEXT
            with self._asking_for(Pick(name, (), TEXT, rescue=rescue, exact=in_key, guessed=guessed or type is None)):
                return self._field(sources, final)
        # Rows that are summed may share a key once scrubbed; rows that are merged would overwrite each other.
        exact = in_key and not self._layout.rules.sums
        with self._asking_for(Pick(name, (), TEXT, rescue=rule.rescue and not in_key, exact=exact)):
            value = self._applied(name, rule, type)
            if rule.values:
                value = self._replaced(value, rule.values)
            return self._as(value, type or _checked(value.type))

    def _list_item(self, name: str, rule: Rule, type: ColumnType | None) -> Value:
        if rule.join is not None:
            return self._typed(name, rule, TEXT)
        item = self._typed(name, rule, type and (type.element or type))

        def get(frame: Frame) -> pa.Array:
            items = item.get(frame)
            offsets = np.concatenate([[0], np.cumsum(valid(items))]).astype(np.int32)
            return pa.ListArray.from_arrays(offsets, items.drop_null())

        return Value(get, type if type and type.element else array_of(item.type))

    def _applied(self, name: str, rule: Rule, type: ColumnType | None) -> Value:
        wanted = FUNCTIONS[rule.calls[0][0]].takes if rule.calls else TEXT if rule.values else type
        if rule.text is not None:
            value = self._template(rule.text, name, wanted or TEXT)
        elif rule.sql is not None:
            value = self._sql_value(rule.sql)
        else:
            value = self._first_of(rule.sources(name), name, wanted)
        for function, argument in rule.calls:
            value = self._call(function, argument or "", value, name)
        return value

    def _call(self, name: str, argument: str, value: Value, column: str) -> Value:
        function = FUNCTIONS[name]
        kernel = function.prepare(Setting(argument, self._context.zone, self._context.source.job.bots))
        inputs = [self._as(value, function.takes)]
        if function.argument == "FIELD":
            inputs.append(self._first_of([argument], column, TEXT))
        return Value(lambda frame: kernel(*(each.get(frame) for each in inputs)), function.gives)

    def _is_earlier(self, name: str, column: str) -> bool:
        """Only a column with a rule in the job can stand in for a field: not one that a field fills by name."""
        known = self._layout.written
        if name not in known or column not in known or self._rules[name].combine in ("count", "list"):
            return False
        return self._positions[name] < self._positions[column]

    def _is_input(self, name: str, column: str) -> bool:
        return not (self._is_earlier(name, column) or self._provider(name))

    def _is_field(self, name: str) -> bool:
        return bool(self._provider(name)) or self._context.sample.has(name, self._each)

    def _provider(self, name: str) -> Mapping[str, object] | None:
        if name in self._item_fields or (not name.startswith("/") and find_name(name, self._item_fields)):
            return self._item_fields
        return self._context.constants if find_name(name.removeprefix("/"), self._context.constants) else None

    def _first_of(self, names: Sequence[str], column: str, type: ColumnType | None) -> Value:
        if all(self._is_input(name, column) for name in names):
            return self._field(names, type)
        if len(names) == 1:
            return self.defaulted(names[0]) if self._is_earlier(names[0], column) else self._field(names, type)
        texts = [self._as(self._first_of([name], column, TEXT), TEXT) for name in names]
        return Value(lambda frame: pc.coalesce(*(blank_to_null(text.get(frame)) for text in texts)), TEXT)

    def _field(self, paths: Sequence[str], type: ColumnType | None) -> Value:
        provider = self._provider(paths[0])
        if provider is self._item_fields:
            value = self._item_fields[find_name(paths[0], self._item_fields) or ""]
            return self._as(value, type or _checked(value.type))
        if provider:
            name = find_name(paths[0].removeprefix("/"), provider) or ""
            self._context.constants_used.add(name)
            return self._constant(self._context.constants[name], type or TEXT, self._asking.name)
        pick = replace(self._asking, paths=tuple(paths), type=type or self._infer(paths))
        if not pick.consumes:
            # A condition reads a column's pick if it can, so that the field is built and scrubbed once.
            twin = replace(pick, consumes=True)
            pick = next((each for each in self.picks if replace(each, name=pick.name, guessed=False) == twin), pick)
        position = self.picks.setdefault(pick, len(self.picks))
        return Value(lambda frame: frame.picked(position), pick.type)

    def _infer(self, paths: Sequence[str]) -> ColumnType:
        if self._context.sample.format.access_log and len(paths) == 1:
            standard = load_job("access").job.outputs[0].columns
            if name := find_name(paths[0].removeprefix("/"), standard):
                return parse_type(standard[name].type or "text")
        return self._context.sample.type_of(paths, self._each)

    def _constant(self, text: str, type: ColumnType, column: str) -> Value:
        scalar = self._context.constant(text, column, type)
        return Value(lambda frame: pa.repeat(scalar, len(frame)), type)

    def _template(self, template: str, column: str, type: ColumnType) -> Value:
        parts = template_parts(template)
        if not any(is_field for is_field, _ in parts):
            return self._constant("".join(text for _, text in parts), type, column)
        pieces = [self._as(self._first_of([text], column, TEXT), TEXT) if named else text for named, text in parts]

        def get(frame: Frame) -> pa.Array:
            texts = [piece if isinstance(piece, str) else blank_to_null(piece.get(frame)) for piece in pieces]
            return pc.binary_join_element_wise(*texts, "")

        return Value(get, TEXT)

    def _replaced(self, value: Value, replacements: Mapping[str, str | None]) -> Value:
        text = self._as(value, TEXT)
        old, new = pa.array(list(replacements), pa.utf8()), pa.array(list(replacements.values()), pa.utf8())

        def get(frame: Frame) -> pa.Array:
            texts = text.get(frame)
            positions = pc.index_in(texts, old)
            return pc.if_else(positions.is_valid(), new.take(positions), texts)

        return Value(get, RAW_TEXT)

    def _as(self, value: Value, type: ColumnType) -> Value:
        if value.type == type:
            return value
        pick, spelling = replace(self._asking, type=type), self._context.spelling
        if value.type not in (RAW_TEXT, TEXT):
            # Text that we or SQL wrote does not follow the input's decimal mark or time format.
            spelling = replace(spelling, decimal=None, time_format=None)

        def get(frame: Frame) -> pa.Array:
            original = value.get(frame)
            if original.type == pa.binary() and type.kind != "bytea":
                original = hex_digits(original)
            converted = _core.convert(original, pick, spelling)
            (result,) = converted.columns
            frame.faults += converted.faults
            frame.scrubbed += converted.scrubbed
            if converted.rescued:
                rows = np.flatnonzero(valid(original) & ~valid(result))
                frame.rescues.append((pick.name, rows, original.take(rows)))
            return result

        return Value(get, type)

    def _sql_value(self, expression: str) -> Value:
        run, type = self._run_sql(expression)
        natural = TEXT if self._asking.name in self._types else from_arrow(type)
        return Value(run, SQL_RESULT) if natural == TEXT else self._as(Value(run, SQL_RESULT), natural)

    def _sql_test(self, expression: str) -> Test:
        run, _ = self._run_sql(f"coalesce(CAST(({expression}\n) AS BOOLEAN), false)")
        return lambda frame: run(frame).fill_null(False).to_numpy(zero_copy_only=False)

    def _run_sql(self, expression: str) -> tuple[Callable[[Frame], pa.Array], pa.DataType]:
        """Fields have their inferred types, or are text where the expression only makes sense that way."""
        column, rescue, zone = self._asking.name, self._asking.rescue, self._context.zone

        def result_type(types: Mapping[str, ColumnType]) -> pa.DataType:
            empty = {name: pa.nulls(0, arrow_type(type)) for name, type in types.items()}
            return sql.evaluate(expression, empty, 0, zone).type[0].type

        names = sql.names_in(expression)
        columns = {name: self.defaulted(name) for name in names if self._sql_reads_column(name, column)}
        types = {name: columns[name].type if name in columns else self._sql_field_type(name) for name in names}
        types = {name: _computable(type) for name, type in types.items()}
        try:
            type = result_type(types)
        except UsageError:
            types = dict.fromkeys(names, TEXT)
            type = result_type(types)
        inputs = {name: self._as(columns.get(name) or self._field([name], types[name]), types[name]) for name in names}

        def run(frame: Frame) -> pa.Array:
            arrays = {name: each.get(frame) for name, each in inputs.items()}
            results = sql.evaluate(expression, arrays, len(frame), zone)
            failed = np.flatnonzero(~valid(results))
            if rescue and arrays and len(failed):
                frame.rescues.append((column, failed, pa.record_batch(arrays).take(failed).to_struct_array()))
            else:
                frame.fail(failed.tolist(), column, "the SQL expression fails for this record")
            return results.flatten()[0]

        return run, type

    def _sql_reads_column(self, name: str, column: str) -> bool:
        """Fields come first, but a column that merely gives a field its type stands for it."""
        if name not in self._layout.written or (column in self._rules and not self._is_earlier(name, column)):
            return False
        rule = self._rules[name]
        only_types = tuple(rule.sources(name)) == (name,) and not (rule.apply or rule.values or rule.combine)
        return only_types or not self._is_field(name)

    def _sql_field_type(self, name: str) -> ColumnType:
        return self._field([name], None).type if self._provider(name) else self._infer([name])


def _computable(type: ColumnType) -> ColumnType:
    """A numeric without a precision is held as text, which SQL cannot compute with."""
    return parse_type("numeric(38,9)") if type.kind == "numeric" and type.length is None else type


def _unchecked(type: pa.DataType) -> ColumnType:
    """The type of an array that did not come from the column builders, and need not be in their form."""
    return from_arrow(type) if type in (pa.int32(), pa.int64(), pa.float64(), pa.bool_()) else SQL_RESULT


def _checked(type: ColumnType) -> ColumnType:
    return TEXT if type in (RAW_TEXT, SQL_RESULT) else type


def _member(name: str) -> Callable[[Frame], pa.Array]:
    return lambda frame: frame.items.flatten()[frame.items.type.get_field_index(name)]
