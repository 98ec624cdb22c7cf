"""Chooses the job for each input, and binds it once for all inputs of a kind."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import pyarrow as pa

from fastclick import _core
from fastclick.errors import InputError, UsageError
from fastclick.formats import Format, field_key
from fastclick.formats.arrow import ArrowFormat
from fastclick.jobs.binding import Binding
from fastclick.jobs.bound import BoundOutput
from fastclick.jobs.flags import apply_flags, check_flags, find_name, where_conditions
from fastclick.jobs.jobfile import JobFile, load_job
from fastclick.jobs.layout import Layout, lay_out
from fastclick.jobs.model import Job, Match, OutputRules, Place, RuleError, suggest
from fastclick.jobs.sample import Sample
from fastclick.jobs.scope import Context
from fastclick.options import Options, Reading, Rules
from fastclick.plan import Pick, Spelling
from fastclick.tables import Output, Table
from fastclick.types import ColumnType, parse_type

FindTable = Callable[[str], Table | None]

# The built-in jobs that have a `match`. Naming them saves reading the others.
MATCHING_JOBS = ("access", "clicks")
_NO_JOB = JobFile(Job([OutputRules("records", rest="columns")]))


def reading_options(options: Options) -> Reading:
    """The job's `read` under the flags. This is also where mistakes in either show, before any data is read."""
    rules = options.rules
    check_flags(rules)
    job = (_NO_JOB if rules.job is None else load_job(rules.job)).job
    apply_flags(job.outputs, rules)
    given = {name: value for name, value in asdict(options.reading).items() if value is not None}
    reading = Reading(**{**job.read, **given})
    if reading.decimal not in (None, ".", ","):
        raise UsageError(f"--decimal expects . or , and got {reading.decimal!r}")
    # Setting up a column builder is what checks the zone and the time format.
    _core.convert([], Pick("", (), parse_type("timestamptz")), _spelling(reading, None))
    return reading


def _spelling(reading: Reading, zone: str | None) -> Spelling:
    return Spelling(reading.decimal, reading.timezone or "UTC", reading.time_format, zone)


def keeps_raw(rules: Rules) -> bool:
    return rules.job is None or load_job(rules.job).job.keep_raw


def tables_of(options: Options) -> list[str] | None:
    """The tables that --table or --job names; None if only the input can tell."""
    rules = options.rules
    if rules.job is None:
        return [rules.table] if rules.table else None
    return list(dict.fromkeys(output.name for output in apply_flags(load_job(rules.job).job.outputs, rules)))


def declared_outputs(options: Options, find_table: FindTable | None) -> tuple[Output, ...]:
    """The outputs of a named job with no input at hand. Types that only input or a table could tell are text."""
    nothing = pa.RecordBatch.from_pylist([])
    return Binder(options, find_table).bind_job(ArrowFormat(nothing.schema), nothing, True).outputs


class Binder:
    def __init__(self, options: Options, find_table: FindTable | None, *, for_files: bool | None = None) -> None:
        """Without `find_table` there is no database, and unless told otherwise the rows are meant for files."""
        self._flags, self._find_table = options.rules, find_table
        self._for_files = find_table is None if for_files is None else for_files
        self._reading = reading_options(options)
        self._named = load_job(self._flags.job) if self._flags.job is not None else None
        self._bindings: dict[tuple[str | None, bool], Binding] = {}

    def bind(self, format: Format, head: memoryview | bytes, final: bool) -> Binding:
        sample = self._sample(format, head, final)
        source = self._named or self._choose(sample)
        self._check_needs(source, sample)
        binding = self._find_or_bind(source, sample)
        if source is _NO_JOB and sample.records and not _takes_anything(binding, sample):
            columns = ", ".join(column.name for column in binding.outputs[0].columns)
            raise InputError(
                f"none of its fields has the name of a column of {binding.outputs[0].table} ({columns}); use --map",
                ", ".join(sample.fields())[:200],
            )
        return binding

    def _check_needs(self, source: JobFile, sample: Sample) -> None:
        """Otherwise a stray file would be summed as rows of defaults, which only a rebuild takes out again."""
        for name in source.job.needs:
            in_format = name in sample.format.fields  # known without parsing
            if not (in_format or sample.has(name) or self._mapped_away(source, name)) and sample.records:
                raise InputError(
                    f"its records have no field {name!r}, which the job {source.name} needs;"
                    " give an access log's layout with --format, or other fields with --map",
                    ", ".join(sample.fields())[:200],
                )

    def _mapped_away(self, source: JobFile, field: str) -> bool:
        rules = (each for output in source.job.outputs for each in output.columns.items())
        return any(field in rule.sources(column) and find_name(column, self._flags.map) for column, rule in rules)

    def _find_or_bind(self, source: JobFile, sample: Sample) -> Binding:
        format = sample.format
        kind = (source.name, format.access_log)
        if kind in self._bindings:
            return self._bindings[kind]
        if sample.records or source.built_in:
            binding = self._bind(source, sample)
            # With no record to show which columns get filled, the choice of key must not stick.
            return self._bindings.setdefault(kind, binding) if sample.records else binding
        if sample.malformed:
            first = sample.malformed[0]
            raise InputError(f"none of its first records can be read as {format.name}: {first.reason}", first.excerpt)
        if source.users and self._for_files:
            return self._bind(source, sample)
        return Binding(source.name, (), self._spelling(source), source.job.keep_raw, "")

    def bind_job(self, format: Format, head: memoryview | bytes, final: bool) -> Binding:
        """Binds the named job, even to an input with no records."""
        if self._named is None:
            raise UsageError("name a job with --job")
        return self._bind(self._named, self._sample(format, head, final))

    def _sample(self, format: Format, head: memoryview | bytes, final: bool) -> Sample:
        return Sample(format, head, final, self._spelling(self._named or _NO_JOB), self._for_files)

    def _spelling(self, source: JobFile) -> Spelling:
        return _spelling(self._reading, source.job.zone or ("UTC" if source.users else None))

    def _choose(self, sample: Sample) -> JobFile:
        candidates = (load_job(name) for name in MATCHING_JOBS)
        return next((each for each in candidates if self._matches(each.job.match or Match(), sample)), _NO_JOB)

    def _matches(self, match: Match, sample: Sample) -> bool:
        if match.format:
            return sample.format.access_log
        names = {*sample.names, *map(field_key, [*self._flags.map, *self._flags.set])}
        return all(any(field_key(name) in names for name in choices) for choices in match.fields)

    def _bind(self, source: JobFile, sample: Sample) -> Binding:
        flags = self._flags
        if source.name is None and flags.table is None and self._find_table is not None:
            raise InputError(
                "these records are neither clicks nor an access log; name their table with --table, or give --job"
            )
        context = Context(source, sample, self._spelling(source), flags.set, set())
        outputs = apply_flags(source.job.outputs, flags)
        tables = {name: self._find_table and self._find_table(name) for name in {output.name for output in outputs}}
        layouts: list[Layout] = []
        bound: list[BoundOutput] = []
        for position, rules in enumerate(outputs):
            try:
                layouts.append(lay_out(rules, source, flags, sample, tables[rules.name]))
                bound.append(_bind_output(layouts[-1], [each.output for each in bound], context, flags))
            except UsageError as error:
                if source.users:
                    place: Place = ("outputs", position, *(error.place if isinstance(error, RuleError) else ()))
                    raise UsageError(f"{source.locate(place)}: {error}") from None
                raise
        _check_flags_used(flags, context, layouts)
        return Binding(
            source.name, bound, context.spelling, source.job.keep_raw, self._digest(source),
            notes=[note for layout in layouts for note in layout.notes],
            expected=_expected_fields(source, flags, layouts, bound),
            fields=list(sample.names.values()),
            names_unused=any(each.rules.rest != "drop" and (each.table or each.rules.rest) for each in layouts)
            and not any(each.rest for each in layouts),
        )  # fmt: skip

    def _digest(self, source: JobFile) -> str:
        """Covers only what is given, not what a sample or a table adds. Flags may come in any order."""
        flags = replace(self._flags, job=None, table=None, where=sorted(self._flags.where))
        given = json.dumps([repr(source.job), asdict(self._reading), vars(flags)], sort_keys=True, default=dict)
        return hashlib.sha256(given.encode()).hexdigest()[:16]


def _takes_anything(binding: Binding, sample: Sample) -> bool:
    """Otherwise the wrong file would load as rows of NULLs."""
    (selection,) = binding.plan.selections
    return selection.rest or any(sample.has(path) for pick in selection.picks if pick.consumes for path in pick.paths)


def _bind_output(layout: Layout, earlier: Sequence[Output], context: Context, flags: Rules) -> BoundOutput:
    """Outputs that share a table share its types, and a child's key starts with its parent's."""
    rules = layout.rules
    types: dict[str, ColumnType] = {}
    for output in earlier:
        if output.name == rules.name:
            types = {column.name: column.type for column in output.columns} | types
    parent = next((position for position, output in enumerate(earlier) if output.name == rules.parent), None)
    if parent is not None:
        of_parent = {column.name: column.type for column in earlier[parent].columns}
        if not earlier[parent].key:
            raise UsageError(f"{rules.parent} needs a unique index on its key, since it is the parent of {rules.name}")
        types |= {name: of_parent[other] for name, other in zip(rules.key, earlier[parent].key, strict=False)}
    return BoundOutput(layout, context, flags, parent, types)


def _check_flags_used(flags: Rules, context: Context, layouts: Sequence[Layout]) -> None:
    columns = [name for layout in layouts for name in layout.rules.columns]
    for name in flags.set:
        if name not in context.constants_used:
            raise UsageError(f"--set {name}: no column or rule uses it{suggest(name, columns)}")
    for name in flags.type:
        if not find_name(name, columns):
            raise UsageError(f"--type {name}: there is no such column{suggest(name, columns)}")


def _expected_fields(
    source: JobFile, flags: Rules, layouts: Sequence[Layout], bound: Sequence[BoundOutput]
) -> dict[tuple[int, int], str]:
    """The picks that the user asked for by name, and where. Those that never get a value are likely slips."""
    expected = {}
    for position, (layout, each) in enumerate(zip(layouts, bound, strict=True)):
        for number, pick in enumerate(each.selection.picks):
            if not pick.consumes and pick.name.removeprefix("/") in where_conditions(flags):
                expected[position, number] = "--where"
            elif find_name(pick.name, flags.map):
                expected[position, number] = "--map"
            elif source.users and (pick.name in layout.written or not pick.consumes):
                part = "columns" if pick.consumes else "where" if pick.name in layout.rules.where else "unless"
                expected[position, number] = source.locate(("outputs", position, part, pick.name))
    return expected
