"""What the start of an input shows: its format, its fields, and what a job would make of them."""

from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa
import yaml

from fastclick import sources
from fastclick.errors import InputError
from fastclick.files.target import Defaults
from fastclick.files.writers import as_text
from fastclick.jobs import Binder, Binding, group_rows, keeps_raw, reading_options
from fastclick.jobs.flags import where_conditions
from fastclick.jobs.jobfile import built_in_names, built_in_text
from fastclick.jobs.sample import Sample
from fastclick.options import Options
from fastclick.reading import Block, Opened
from fastclick.tables import Output, Rows

_REJECTS_SHOWN = 5


@dataclass
class InspectedOutput:
    table: str
    mode: str
    key: list[str]
    columns: dict[str, str]  # their types
    rows: list[dict[str, str | None]]


@dataclass
class Inspection:
    path: str
    format: str
    reading: dict[str, str]
    fields: dict[str, str]  # their inferred types
    job: str | None
    records: int
    filtered: int
    rejected: int
    rejects: list[str]
    notes: list[str]
    outputs: list[InspectedOutput]
    job_file: str


def inspect_source(pattern: str, options: Options, rows: int) -> Inspection:
    reading, binder = reading_options(options), Binder(options, None, for_files=False)
    source = sources.find([pattern])[0]
    try:
        with closing(Opened(source, reading)) as opened:
            return _inspect(opened, opened.bind(binder), options, rows)
    except InputError as error:
        raise InputError(f"{source.path}: {error if keeps_raw(options.rules) else error.message}") from None


def _inspect(opened: Opened, binding: Binding, options: Options, rows: int) -> Inspection:
    sample = Sample(opened.format, opened.sample, opened.sample_is_all, binding.plan.spelling, to_file=False)
    parsed = sample.parse(*binding.plan.selections)
    batch = binding.apply(parsed)
    block = Block.of(binding, parsed, opened.sample, 0, 1, opened.sample_is_all)
    made = list(zip(binding.outputs, batch.rows, strict=True))
    shown = [each for each in made if len(each[1].records)] or made
    return Inspection(
        path=opened.source.path,
        format=opened.format.name,
        reading={name: value for name, value in asdict(opened.format.reading).items() if value},
        fields={name: sample.type_of([name]).sql for name in sample.fields()},
        job=binding.job,
        records=batch.records,
        filtered=len(batch.filtered),
        rejected=len(batch.rejects),
        rejects=[f"line {each.line}: {each.reason}" for each in block.describe(batch.rejects[:_REJECTS_SHOWN])],
        notes=binding.notes(),
        outputs=[_inspect_output(output, its_rows, rows, binding.plan.spelling.timezone) for output, its_rows in shown],
        job_file=_job_file(binding, options),
    )


def _inspect_output(output: Output, rows: Rows, count: int, timezone: str) -> InspectedOutput:
    arrays = group_rows(output, [rows.columns]) if output.mode == "sum" else rows.columns
    names = [column.name for column in output.columns]
    first = Defaults(output.columns, timezone).apply(pa.table(arrays, names)[:count])
    texts = pa.table([as_text(column.combine_chunks()) for column in first.columns], names)
    types = {column.name: column.type.sql for column in output.columns}
    return InspectedOutput(output.table, output.mode, list(output.key), types, texts.to_pylist())


def _job_file(binding: Binding, options: Options) -> str:
    """The job's own text; or, for inferred columns, a job that fixes them."""
    if binding.job is not None:
        return built_in_text(binding.job) if binding.job in built_in_names() else Path(binding.job).read_text("utf-8")
    if not binding.outputs:
        return ""
    (output,), (selection,) = binding.outputs, binding.plan.selections
    fields = {pick.name: pick.paths[0] for pick in selection.picks if pick.consumes}
    columns = {}
    for column in (column for column in output.columns if column.name != output.rest):
        field = fields.get(column.name, column.name)
        field = f"/{field}" if field in columns else field
        columns[column.name] = ({"from": field} if field != column.name else {}) | {"type": column.type.sql}
    rules = options.rules
    # A job file would read `null` as that word; an empty list also means any value.
    where = {name: values or [] for name, values in where_conditions(rules).items()}
    merging = {"key": list(output.key), "on_conflict": rules.on_conflict, "on_missing": rules.on_missing}
    keys = {"name": output.name, "where": where, **merging, "newest": output.newest, "rest": "extra"}
    read = {name: value for name, value in asdict(options.reading).items() if value}
    job = {"read": read, "outputs": [{name: value for name, value in keys.items() if value} | {"columns": columns}]}
    written = {name: value for name, value in job.items() if value}
    return yaml.safe_dump(written, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
