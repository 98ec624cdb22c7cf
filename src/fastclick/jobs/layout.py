"""Decides an output's columns and key, from its rules, the input's fields and its table if that exists."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fastclick.errors import UsageError
from fastclick.formats import field_key
from fastclick.jobs.flags import find_name
from fastclick.jobs.jobfile import JobFile
from fastclick.jobs.model import REST_COLUMN, OutputRules, Rule, RuleError, suggest, template_parts
from fastclick.jobs.sample import MOST_COLUMNS, NAME_BYTES, Sample, column_names
from fastclick.jobs.sql import names_in, quote
from fastclick.options import Rules
from fastclick.tables import Table


@dataclass
class Layout:
    rules: OutputRules  # with a rule for every column, and with the key and other names spelled as the columns are
    table: Table | None
    stored: list[str]  # the other columns only serve later rules
    rest: str | None
    written: set[str]  # the columns with a rule in the job or a flag; a field fills each of the others by name
    guessed: set[str]  # inferred columns, whose late misfits go to the rest
    notes: list[str]


def lay_out(rules: OutputRules, source: JobFile, flags: Rules, sample: Sample, table: Table | None) -> Layout:
    return _Planner(rules, source, flags, sample, table).layout()


class _Planner:
    def __init__(self, rules: OutputRules, source: JobFile, flags: Rules, sample: Sample, table: Table | None) -> None:
        self.rules, self.source, self.flags, self.sample, self.table = rules, source, flags, sample, table
        self.columns = dict(rules.columns)
        self.written = set(rules.columns)
        self.guessed: set[str] = set()
        self.notes: list[str] = []

    def layout(self) -> Layout:
        stored, rest = self._fit_table(self.table) if self.table else self._new_table()
        if len(stored) + bool(rest) > MOST_COLUMNS:
            raise UsageError(f"{self.rules.name} would have {len(stored):,} columns; the limit is {MOST_COLUMNS:,}")
        if long := next((name for name in stored if len(name.encode()) > NAME_BYTES), None):
            raise RuleError(f"the column name {long!r} is longer than {NAME_BYTES} bytes", "columns", long)
        if not stored and not rest:
            raise UsageError(f"no field of the input fills a column of {self.rules.name}; name some with --map")
        rules = self.rules
        key = self._table_key(self.table, stored) if self.table else self._resolve("key", rules.key, stored)
        if not key and (rules.on_conflict or rules.on_missing or rules.newest):
            raise UsageError(
                f"{rules.name} has no key, which --on-conflict, --on-missing and --newest need; give --key"
            )
        newest = self._resolve("newest", [rules.newest], stored)[0] if rules.newest else None
        lacks_time = self.source.built_in and not all(find_name(name, stored) for name in rules.time)
        time = () if lacks_time else self._resolve("time", rules.time, stored)
        rules = replace(rules, columns=self.columns, key=key, newest=newest, time=time)
        return Layout(rules, self.table, stored, rest, self.written, self.guessed if rest else set(), self.notes)

    def _new_table(self) -> tuple[list[str], str | None]:
        if self.rules.rest == "columns":
            self._infer_columns()
        named = [name for name in self.rules.key if not find_name(name, self.columns)]
        for name in named:
            if self.sample.records and not self._has_field(name):
                known = [*self.columns, *self.sample.fields(self.rules.each_path)]
                raise RuleError(f"the key {name!r} is neither a column nor a field{suggest(name, known)}", "key")
        typed = [name for name in self.flags.type if not find_name(name, [*self.columns, *named])]
        added = [name for name in typed if self._has_field(name) and self.rules.rest == "extra"]
        self.columns = {name: Rule() for name in named} | self.columns | {name: Rule() for name in added}
        keeps_rest = self.rules.rest in ("extra", "columns") and REST_COLUMN not in self.columns
        return list(self.columns), REST_COLUMN if keeps_rest else None

    def _infer_columns(self) -> None:
        constants = [name for name in self.flags.set if not find_name(name, self.columns)]
        # As a path, "." is the whole record, so a field of that name stays in the rest.
        used = self._fields_used(self.columns) | {field_key(name) for name in [*self.columns, *constants, "."]}
        fields = [name for name in self.sample.fields(self.rules.each_path) if field_key(name) not in used]
        inferred = column_names([*fields, *constants], taken=[*self.columns, REST_COLUMN])
        self.guessed = {name for name in inferred if not find_name(name, self.flags.type)}
        self.columns |= {name: Rule(from_=(field,)) for name, field in inferred.items()}

    def _fit_table(self, table: Table) -> tuple[list[str], str | None]:
        names = [column.name for column in table.columns]
        asked = [*self.flags.map, *self.flags.key, *(self.rules.key if self.source.users else ())]
        for name in asked:
            if not find_name(name, names) and find_name(name, [*self.columns, *self.rules.key]):
                raise UsageError(f"{table.name} has no column {name!r}{suggest(name, names)}")
        self._spell_as(names)
        allowed = [*asked, *self.rules.key, *(self.columns if self.source.users else ())]
        fillable = [column for column in table.columns if not column.serial or find_name(column.name, allowed)]
        stored = [column.name for column in fillable if column.name in self.columns]
        others = [column for column in fillable if column.name not in self.columns]
        rests = [column.name for column in others if column.name == REST_COLUMN and "json" in column.type.kind]
        rest = rests[0] if rests and self.rules.rest != "drop" and not self.rules.sums else None
        stored += self._fill_from_fields([column.name for column in others if column.name not in rests], stored)
        if table.inferred and rest:
            self.guessed = {name for name in stored if not find_name(name, [*self.rules.columns, *self.flags.type])}
        if self.source.users and (missing := [name for name in self.columns if name not in names]):
            self.notes.append(f"{table.name} has no column for the job's {', '.join(missing)}")
        return [name for name in names if name in stored], rest

    def _spell_as(self, names: Sequence[str]) -> None:
        """A rule for `click_id` also serves a column "ClickId"."""
        free = [name for name in names if name not in self.columns]
        renamed = {}
        for name, rule in self.columns.items():
            spelled = name if name in names else find_name(name, free) or name
            renamed[spelled if spelled not in renamed else name] = rule
        self.columns, self.written = renamed, set(renamed)

    def _fill_from_fields(self, names: Sequence[str], stored: Sequence[str]) -> list[str]:
        """Binds the table's other columns to unused fields, also to those that the sample lacks: they may come late."""
        used = self._fields_used(stored)
        fields = [name for name in self.sample.fields(self.rules.each_path) if field_key(name) not in used]
        as_inferred = column_names(fields, taken=[*stored, REST_COLUMN])
        filled = []
        for name in names:
            wanted = find_name(name, [*self.flags.set, *self.rules.key])
            path = as_inferred.get(name, name) if not wanted or not self._has_field(name) else name
            if wanted or (self.rules.rest != "drop" and not self.rules.sums and field_key(path) not in used):
                self.columns[name] = Rule(from_=(path,))
                filled.append(name)
        return filled

    def _fields_used(self, columns: Iterable[str]) -> set[str]:
        """The fields that these columns take whole, directly or through the columns that they name."""
        used = set()
        waiting = set(columns)
        for name in reversed(self.columns):
            if name in waiting:
                named = self._names_in_rule(name)
                used |= {field_key(each.removeprefix("/")) for each in named}
                waiting.update(named)
        return used

    def _names_in_rule(self, name: str) -> Sequence[str]:
        rule = self.columns[name]
        if rule.text is not None:
            return [part for is_field, part in template_parts(rule.text) if is_field]
        return names_in(rule.sql) if rule.sql is not None else rule.sources(name)

    def _has_field(self, name: str) -> bool:
        made_by_each = self.rules.each is not None and self.rules.each_path is None
        return made_by_each or bool(find_name(name, self.flags.set)) or self.sample.has(name, self.rules.each_path)

    def _is_filled(self, name: str) -> bool:
        rule = self.columns[name]
        return not rule.sources(name) or any(
            self._has_field(source) or (source != name and source in self.columns) for source in rule.sources(name)
        )

    def _resolve(self, what: str, names: Sequence[str], stored: Sequence[str]) -> tuple[str, ...]:
        for name in names:
            if not find_name(name, stored):
                raise RuleError(f"{what}: {self.rules.name} fills no column {name!r}{suggest(name, stored)}", what)
        return tuple(dict.fromkeys(find_name(name, stored) or name for name in names))

    def _table_key(self, table: Table, stored: Sequence[str]) -> tuple[str, ...]:
        wanted = self.rules.key
        binding = bool(self.flags.key) or self.source.users or self.rules.sums or bool(self.rules.parent)
        if wanted and (binding or all(find_name(name, stored) for name in wanted)):
            key = self._resolve("key", wanted, stored)
            if any(set(index) == set(key) for index in table.unique):
                return key
            if binding:
                columns = ", ".join(map(quote, key))
                raise UsageError(
                    f"the key ({', '.join(key)}) needs a unique index, which {table.name} lacks. To add one:\n"
                    f"  CREATE UNIQUE INDEX ON {table.name} ({columns});"
                )
        filled = [index for index in table.unique if all(name in stored and self._is_filled(name) for name in index)]
        # An index that only adds columns to another, as a partitioned table's does, is no rival.
        filled = [index for index in filled if not any(set(other) < set(index) for other in filled)]
        if len({frozenset(index) for index in filled}) > 1:
            choices = " or ".join(f"--key {','.join(index)}" for index in filled)
            raise UsageError(f"the input fills several unique indexes of {table.name}; choose with {choices}")
        if wanted and not filled:
            self.notes.append(f"{table.name} has no unique index on {', '.join(wanted)}, so the load appends")
        return filled[0] if filled else ()
