"""Converts sources to files, which appear only once all of them are complete."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from fastclick.errors import FastclickError, UsageError
from fastclick.files.run import Patterns, RejectedRecord, Run
from fastclick.files.target import KeysRepeat, Records, Target
from fastclick.files.writers import FORMATS
from fastclick.jobs import Binding, tables_of
from fastclick.options import Options
from fastclick.reading import Block
from fastclick.report import OutputCounts, Progress, Report
from fastclick.tables import Output
lazy from fastclick.files.cluster import spread

# Rows held before they are written, which is also the size of a Parquet row group. A job's files share it.
GROUP_BYTES = 8 << 20
_SMALLEST_GROUP = 2 << 20
_SUFFIXES = {**{name: name for name in FORMATS}, "jsonl": "ndjson", "feather": "arrow"}


def convert(
    patterns: Patterns,
    destination: str,
    options: Options,
    on_reject: Callable[[RejectedRecord], None],
    *,
    format: str | None = None,
    exact_text: bool = False,
    progress: Callable[[Progress], None] | None = None,
    report: Report | None = None,
) -> Report:
    """`destination` is a path, in which {name} stands for each output's name, or - for standard output."""
    started = time.monotonic()
    format = format or ("ndjson" if destination == "-" else _format_of(destination))
    _check_one_file_each(tables_of(options) or [], destination)
    run = Run(patterns, options, on_reject, progress, report)
    report = run.report

    def attempt(hopeful: bool) -> None:
        with Conversion(run, destination, format, exact_text, hopeful) as conversion:
            if options.running.cluster:
                conversion.enter_context(spread(run, options, destination))
            conversion.write()
            conversion.publish()

    try:
        try:
            attempt(hopeful=not options.running.cluster and all(source.repeatable for source in run.sources))
        except KeysRepeat:
            run.start_over()
            attempt(hopeful=False)
        report.status = "ok_with_rejects" if report.rejected else "ok"
    except UsageError, BrokenPipeError:
        raise
    except (FastclickError, OSError) as error:
        place = "standard output" if destination == "-" else destination
        cause = f"cannot write {place}: {error.strerror or error}" if isinstance(error, OSError) else str(error)
        failed_file = any(file.status == "failed" for file in report.files)
        report.status, report.error = "failed", "no file was written" if failed_file else cause
        if not failed_file and destination != "-":
            report.error += "; no file was written"
        report.outputs = {}
    report.notes, report.seconds = run.notes(), time.monotonic() - started
    return report


def _format_of(destination: str) -> str:
    suffix = Path(destination).suffix.lower().removeprefix(".")
    if suffix not in _SUFFIXES:
        raise UsageError(f"cannot tell the format of {destination}: end it in .{', .'.join(FORMATS)}, or give --to")
    return _SUFFIXES[suffix]


def _check_one_file_each(names: list[str], destination: str) -> None:
    if len(names) > 1 and "{name}" not in destination:
        raise UsageError(f"there are several outputs ({', '.join(names)}); put {{name}} in -o, as in '{{name}}.csv'")


class Conversion(ExitStack):
    """The files of one run. Leaving it removes all that has not been published."""

    def __init__(
        self, run: Run, destination: str, format: str, exact_text: bool = False, hopeful: bool = False
    ) -> None:
        """If `hopeful`, a repeated key may raise KeysRepeat."""
        super().__init__()
        self._hopeful = hopeful
        self.targets: dict[str, Target] = {}
        self._run, self._destination, self._format, self._exact_text = run, destination, format, exact_text
        self._writing = self.enter_context(ThreadPoolExecutor(1))
        self._routes: dict[Binding, dict[str, list[int]]] = {}
        self._parents: dict[str, str] = {}

    def write(self) -> None:
        for block in self._run.blocks():
            self._add(block)
        for binding in self._run.bindings:
            self._route(binding)
        if not self.targets and "{name}" not in self._destination:
            self._open([Output("records", "records", ())], 1)
        for name, target in self.targets.items():
            parent = self.targets.get(self._parents.get(name, ""))
            target.finish(parent.stale if parent else np.empty(0, np.int64), self._run.reject)
            if parent and target.has_children:
                target.stale = np.union1d(target.stale, parent.stale)
            merged_away = target.received - target.written if target.outputs[0].mode == "merge" else 0
            self._run.report.outputs[name] = OutputCounts(inserted=target.written, superseded=merged_away)
        self._run.check_rejects(final=True)

    def publish(self) -> None:
        for name, target in self.targets.items() if self._destination != "-" else ():
            path = self._path(name)
            if path.exists():
                shutil.copymode(path, target.path)
            target.path.replace(path)

    def _path(self, name: str) -> Path:
        return Path(os.path.realpath(self._destination.replace("{name}", name.replace(os.sep, "_"))))

    def _add(self, block: Block) -> None:
        report = self._run.report
        first = np.int64(report.records - block.batch.records)
        lines = _lines(block)
        for name, positions in self._route(block.binding).items():
            parts = [block.batch.rows[position] for position in positions]
            noted = [(columns, records + first, lines[records]) for columns, records in parts]
            self.targets[name].add(noted, len(report.files) - 1)

    def _route(self, binding: Binding) -> dict[str, list[int]]:
        """The positions of a binding's outputs, by the file that they go to."""
        if binding not in self._routes:
            route: dict[str, list[int]] = {}
            for position, output in enumerate(binding.outputs):
                route.setdefault(output.name, []).append(position)
            _check_one_file_each(list(self.targets | route), self._destination)
            if len(route) > 1 and any(map(_may_reject, binding.outputs)):
                raise UsageError("on_conflict: reject and on_missing: reject need a database, or a job with one file")
            for name, positions in route.items():
                outputs = [binding.outputs[position] for position in positions]
                if name not in self.targets:
                    self._open(outputs, len(route))
                elif list(self.targets[name].outputs) != outputs:
                    raise UsageError(f"the sources give {name} different columns; convert them apart, or give types")
                for parent in (binding.outputs[each.parent].name for each in outputs if each.parent is not None):
                    self._parents[name], self.targets[parent].has_children = parent, True
            self._routes[binding] = route
        return self._routes[binding]

    def _open(self, outputs: list[Output], files: int) -> None:
        name, to_stdout = outputs[0].name, self._destination == "-"
        path = self._path(name)
        if all(output.on_missing == "reject" for output in outputs):
            raise UsageError(f"{name} only updates rows, and a new file has none to update")
        if not to_stdout and path.exists():
            if not path.is_file():
                raise UsageError(f"{path} is not a plain file; to write to a pipe or a device, use -o -")
            if any(os.path.exists(source.path) and path.samefile(source.path) for source in self._run.sources):
                raise UsageError(f"{path} is one of the sources, and would be overwritten")
        if not to_stdout:
            path.parent.mkdir(parents=True, exist_ok=True)
        # Beside the file, so that publishing it is a rename.
        folder = tempfile.TemporaryDirectory(prefix=".fastclick-", dir=None if to_stdout else path.parent)
        target = self.targets[name] = Target(
            outputs,
            self._format,
            Path(self.enter_context(folder)),
            self._writing,
            group_bytes=max(GROUP_BYTES // files, min(GROUP_BYTES, _SMALLEST_GROUP)),
            timezone=self._run.reading.timezone or "UTC",
            exact_text=self._exact_text,
            hopeful=self._hopeful,
            stream=pa.PythonFile(sys.stdout.buffer, "w") if to_stdout else None,
        )
        self.callback(_close_quietly, target)


def _close_quietly(target: Target) -> None:
    """A target is still open only after an error, which this must not hide."""
    with suppress(OSError, pa.ArrowException):
        target.close()


def _may_reject(output: Output) -> bool:
    return "reject" in (output.on_conflict, output.on_missing)


def _lines(block: Block) -> Records:
    """Each record's line, if merging may yet reject the record."""
    if not any(map(_may_reject, block.binding.outputs)):
        return np.zeros(block.batch.records, np.int64)
    breaks = np.flatnonzero(np.frombuffer(block.data, np.uint8) == ord("\n"))
    return np.searchsorted(breaks, block.starts).astype(np.int64) + block.line
