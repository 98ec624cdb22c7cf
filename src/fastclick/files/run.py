"""Reads sources for files and streams, and keeps the books."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from fastclick import sources
from fastclick.errors import InputError
from fastclick.jobs import Binder, Binding, keeps_raw, reading_options
from fastclick.options import Options, RejectLimit
from fastclick.reading import Block, read_source
from fastclick.report import FileReport, Progress, Report
from fastclick.sources import Source

Patterns = Sequence[str | os.PathLike[str]]


class RejectedRecord(NamedTuple):
    path: str
    line: int
    reason: str
    raw: bytes | None  # None if the job keeps no input text, or the record was rejected for its key

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}: {self.reason}"


class Reader:
    """Reads sources in this process."""

    def __init__(self, options: Options) -> None:
        self.binder, self.reading = Binder(options, None), reading_options(options)

    def read(self, source: Source) -> Iterator[Block]:
        return read_source(source, self.binder, self.reading)

    def notes(self, bindings: Iterable[Binding]) -> list[str]:
        return list(dict.fromkeys(note for binding in bindings for note in binding.notes()))


class Run:
    def __init__(
        self,
        patterns: Patterns,
        options: Options,
        on_reject: Callable[[RejectedRecord], None],
        progress: Callable[[Progress], None] | None = None,
        report: Report | None = None,
    ) -> None:
        self.report = report or Report()
        self.bindings: dict[Binding, None] = {}
        self.reader, self._keep_raw = Reader(options), keeps_raw(options.rules)
        self.reading = self.reader.reading
        limit = options.running.max_rejects
        self._limit = None if limit is None else RejectLimit.parse(limit)
        self._on_reject, self._progress = on_reject, progress
        self._options = options
        self._told = 0  # rejects that `on_reject` has had
        self.sources = sources.find(patterns)

    def start_over(self) -> None:
        """The sources will give the same rejects again, in the same order."""
        vars(self.report).update(vars(Report()))
        self.bindings, self.reader = {}, Reader(self._options)

    def blocks(self) -> Iterator[Block]:
        """Yields the blocks that have records. Their bindings are in `bindings`; with no records, the last one is."""
        total, done = sources.total_size(self.sources), 0
        binding = None
        for source in self.sources:
            self.report.files.append(file := FileReport(source.path))
            try:
                for block in self.reader.read(source):
                    binding = block.binding
                    if block.batch.records:
                        self._count(block)
                        yield block
                    if self._progress:
                        read = done + block.progress_in(source)
                        self._progress(Progress(source.path, self.report.records, self.report.rejected, read, total))
            except InputError as error:
                file.status, file.message = "failed", str(error) if self._keep_raw else error.message
                raise InputError(f"{source.path}: {file.message}") from None
            done += source.size or 0
        if binding and not self.bindings:
            self.bindings[binding] = None

    def _count(self, block: Block) -> None:
        batch, report = block.batch, self.report
        self.bindings[block.binding] = None
        report.files[-1].records += batch.records
        report.records += batch.records
        report.filtered += len(batch.filtered)
        report.scrubbed += batch.scrubbed
        for rejected in block.describe(batch.rejects):
            self.reject(len(report.files) - 1, rejected.line, rejected.reason, rejected.raw)

    def reject(self, source: int, line: int, reason: str, raw: bytes | None = None) -> None:
        file = self.report.files[source]
        file.rejected += 1
        self.report.rejected += 1
        if self.report.rejected > self._told:
            self._told += 1
            self._on_reject(RejectedRecord(file.path, line, reason, raw))
        self.check_rejects(final=False)

    def check_rejects(self, final: bool) -> None:
        if self._limit:
            self._limit.check(self.report.rejected, self.report.records, 1.0 if final else None)

    def notes(self) -> list[str]:
        return self.reader.notes(self.bindings)
