"""Sources as a stream of Arrow batches."""

import itertools
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from fastclick.errors import InputError, UsageError
from fastclick.files.convert import Conversion
from fastclick.files.run import Patterns, RejectedRecord, Run
from fastclick.files.target import Defaults
from fastclick.files.writers import read_back, shown_schema, with_schema
from fastclick.jobs import Binding
from fastclick.jobs.flags import apply_flags
from fastclick.jobs.jobfile import load_job
from fastclick.jobs.model import OutputRules, suggest
from fastclick.options import Options
from fastclick.sources import patterns_of
from fastclick.tables import Output


def read(
    source: str | os.PathLike[str] | Patterns,
    *,
    output: str | None = None,
    on_reject: Callable[[RejectedRecord], None] | None = None,
    **options: Any,
) -> pa.RecordBatchReader:
    """Reads files, folders, globs or URLs as `load` would, and gives the rows of one output, by default the first.

    Rows come in input order, with their defaults, and are not merged by key; those of a summing output are grouped.
    `options` are the flags of `convert`, as in `job="crawl"` or `set={"project": "shop"}`. Each rejected record is
    passed to `on_reject`; without that, the stream ends with a warning that counts them.
    """
    chosen = Options.of(**options)
    chosen.refuse([name for name in vars(chosen.running) if name != "max_rejects"], "is not an option of read")
    first_reject: list[RejectedRecord] = []
    patterns = patterns_of(source)
    run = Run(patterns, chosen, on_reject or (lambda reject: None if first_reject else first_reject.append(reject)))
    summed = _summing_output(chosen, output)
    tables = _grouped(run, summed) if summed else _streamed(run, output)
    first = next(tables)

    def batches() -> Iterator[pa.RecordBatch]:
        for table in itertools.chain([first], tables):
            yield from filter(len, table.to_batches())
        if first_reject:
            warnings.warn(f"{run.report.rejected:,} records were rejected; the first: {first_reject[0]}", stacklevel=2)

    return pa.RecordBatchReader.from_batches(first.schema, batches())


def _position(outputs: Sequence[Output | OutputRules], name: str | None) -> int:
    names = [output.name for output in outputs]
    if name is not None and name not in names:
        raise UsageError(f"the job has no output {name!r}{suggest(name, names)}")
    return 0 if name is None else names.index(name)


def _summing_output(options: Options, name: str | None) -> str | None:
    if options.rules.job is None:
        return None
    outputs = apply_flags(load_job(options.rules.job).job.outputs, options.rules)
    output = outputs[_position(outputs, name)]
    return output.name if output.sums else None


def _streamed(run: Run, name: str | None) -> Iterator[pa.Table]:
    """Yields at least one table."""
    binding: Binding | None = None
    for block in run.blocks():
        if binding is None:
            binding = block.binding
            position = _position(binding.outputs, name)
            columns = binding.outputs[position].columns
            schema, defaults = shown_schema(columns), Defaults(columns, run.reading.timezone or "UTC")
        elif block.binding.outputs != binding.outputs:
            raise InputError(f"{run.report.files[-1].path} has other columns than the sources before it")
        yield with_schema(defaults.apply(pa.table(block.batch.rows[position].columns, schema.names)), schema)
    run.check_rejects(final=True)
    if binding is None:
        outputs = next(iter(run.bindings)).outputs
        yield shown_schema(outputs[_position(outputs, name)].columns if outputs else ()).empty_table()


def _grouped(run: Run, name: str) -> Iterator[pa.Table]:
    with tempfile.TemporaryDirectory() as folder, Conversion(run, f"{folder}/{{name}}", "arrow") as conversion:
        conversion.write()
        target = conversion.targets[name]
        yield shown_schema(target.columns).empty_table()
        yield from read_back("arrow", target.path)
