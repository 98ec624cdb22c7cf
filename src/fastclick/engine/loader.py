"""Takes sources through their history, their format and their job, in order, and feeds the pieces to the pipeline."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastclick import jobs
from fastclick.engine.feeder import Feeder
from fastclick.engine.fingerprint import Fingerprint
from fastclick.engine.history import History, Known
from fastclick.engine.identity import strictest_mode
from fastclick.engine.pieces import FileProgress, piece_of, retry_options
from fastclick.engine.pipeline import Rewind
from fastclick.engine.spans import Origin
from fastclick.engine.survey import Surveyed, survey
from fastclick.errors import DatabaseError, InputError, UsageError
from fastclick.jobs import Binder, Binding
from fastclick.options import Options, Reading
from fastclick.postgres import catalog, ledger
from fastclick.postgres.connection import storable
from fastclick.postgres.ledger import Sighting
from fastclick.reading import Block, Cursor, Loaded, Opened
from fastclick.report import FileReport, FileStatus
from fastclick.sources import Source

SIGNATURES_PER_QUERY = 2000


@dataclass
class Item:
    source: Source
    report: FileReport
    bytes_before: int

    def settle(self, status: FileStatus, message: str = "") -> None:
        """A second pass skips or resumes what the first one loaded, which is no news to the user."""
        if status == "failed" or not self.report.records:
            self.report.status, self.report.message = status, message


class Loader:
    def __init__(self, feeder: Feeder, options: Options, workers: int) -> None:
        self.bindings: dict[Binding, None] = {}
        self._feeder = feeder
        self._pipeline = feeder.pipeline
        self._options = options
        self._workers = workers
        self._reading = jobs.reading_options(options)
        self._keep_raw = jobs.keeps_raw(options.rules)
        self.binder = Binder(options, partial(self._pipeline.control, catalog.find_table))

    def load_files(self, items: Sequence[Item]) -> None:
        """Returns once all that could be loaded is on disk."""
        while True:
            try:
                self._pass(items)
                self._pipeline.make_durable()
                return
            except Rewind as why:
                self._feeder.rewind(why)

    def load_pipe(self, item: Item) -> None:
        try:
            with closing(Opened(item.source, self._reading)) as pipe:
                binding = self._bind(pipe)
                blocks = Cursor(pipe, binding, self._feeder.block_bytes).blocks(pipe.reader)
                # A compressed pipe shows its checksum only at the end.
                self.load_stream(item.report, binding, blocks, pipe.format.reading, atomic=pipe.reader.compressed)
        except InputError as error:
            self._fail(item, error)

    def load_stream(
        self, report: FileReport, binding: Binding, blocks: Iterator[Block], reading: Reading, atomic: bool
    ) -> None:
        """What cannot be read twice has no history. So it loads whole or not at all, unless a repeat is harmless."""
        self.bindings[binding] = None
        feeder = self._feeder
        feeder.path = report.path
        path = self._pipeline.control(storable, report.path)
        options = retry_options(reading, self._options.rules, binding) if binding.outputs else ""
        atomic |= any(output.mode != "merge" for output in binding.outputs)
        self._pipeline.can_rewind = False
        try:
            with self._pipeline.atomic() if atomic else nullcontext():
                for block in blocks:
                    if block.batch.records:
                        sink = feeder.sink(binding)
                        origin = Origin(report, path, options, sink.first_target.id, None)
                        feeder.add(sink, piece_of(origin, block, [0] * len(binding.outputs)))
                feeder.submit(last=True)
            self._pipeline.make_durable()
        except Rewind:
            raise DatabaseError(f"the table or its history changed while {report.path} was loading") from None
        except InputError:
            self._pipeline.drain()
            feeder.discard()
            raise
        finally:
            self._pipeline.can_rewind = True

    def _pass(self, items: Sequence[Item]) -> None:
        history = History(self._pipeline, self._options, self._feeder.flush)
        for start in range(0, len(items), SIGNATURES_PER_QUERY):
            some = items[start : start + SIGNATURES_PER_QUERY]
            seen = history.find_seen([item.source for item in some])
            unseen = []
            for item in some:
                if sighted := seen.get(item.source.signature or ""):
                    item.settle("skipped", _skip_message(sighted.other_rules))
                else:
                    unseen.append(item)
            self._read(unseen, history)
        self._feeder.bytes_done = items[-1].bytes_before + (items[-1].source.size or 0)
        self._feeder.submit()
        self._pipeline.drain()

    def _read(self, items: Sequence[Item], history: History) -> None:
        remaining = iter(items)
        sources = [item.source for item in items]
        with closing(survey(sources, self._reading, self._workers, self._feeder.tick)) as groups:
            for group in groups:
                files = [file for file in group if isinstance(file, Surveyed)]
                with ExitStack() as stack:
                    for opened in files:
                        stack.callback(opened.close)
                    history.look_up(files)
                    sightings: list[Sighting] = []
                    for file, item in zip(group, remaining, strict=False):
                        try:
                            if isinstance(file, InputError):
                                raise file
                            sightings += self._file(item, file, history, files[files.index(file) :])
                        except InputError as error:
                            self._fail(item, error)
                    if sightings:
                        self._pipeline.control(ledger.store_sightings, sightings)

    def _file(self, item: Item, file: Surveyed, history: History, group: Sequence[Surveyed]) -> list[Sighting]:
        """Returns the sightings that no span will store."""
        self._feeder.path = item.source.path
        binding = self._bind(file)
        if not binding.outputs:
            item.settle("loaded", "it has no records")
            return []
        self._check_reload(binding)
        known = history.judge(file, binding, group, self._feeder.tick)
        other_rules = any(entry.rules != binding.digest for entry in known.entries)
        if known.skip:
            item.settle("skipped", _skip_message(other_rules))
            return history.sightings(file, binding, known.entries)
        if known.offset:
            item.settle("resumed", "its earlier records were loaded under other rules" if other_rules else "")
        else:
            item.settle("loaded")
        if not self._blocks(item, file, binding, history, known) and known.offset:
            item.settle("skipped", _skip_message(other_rules))
        return []

    def _blocks(self, item: Item, file: Surveyed, binding: Binding, history: History, known: Known) -> int:
        """Feeds a file's new records to the pipeline, and returns their number."""
        feeder, seen, progress, records = self._feeder, Fingerprint(), None, 0

        def pass_over(data: memoryview, ends: NDArray[np.int64]) -> None:
            seen.feed(data, ends)
            feeder.tick()

        finish = not file.source.has_writer()
        loaded = Loaded(known.offset, pass_over) if known.offset else None
        for block in Cursor(file, binding, feeder.block_bytes).blocks(file.reader, finish=finish, loaded=loaded):
            if progress is None and not (block.batch.records or loaded):
                seen.feed(block.data)
                continue
            sink = feeder.sink(binding)
            if progress is None:
                options = retry_options(file.format.reading, self._options.rules, binding)
                fresh = history.fresh_entry(file, binding)
                progress = FileProgress(file, seen, item.report, sink, known.verdicts, fresh, options)
            piece = progress.take(block, finish)
            file.reader.check()
            if block.final and finish:
                piece.sightings = history.sightings(file, binding, progress.entries)
            records += piece.records
            read = (file.source.size or 0) if block.final else file.reader.stored_position
            feeder.bytes_done = item.bytes_before + read
            if piece.records or piece.moves or piece.sightings:
                feeder.add(sink, piece)
        return records

    def _bind(self, file: Opened) -> Binding:
        binding = self.binder.bind(file.format, file.head, file.short)
        self.bindings[binding] = None
        return binding

    def _check_reload(self, binding: Binding) -> None:
        running = self._options.running
        mode = strictest_mode(binding.outputs) if running.reload else "merge"
        if mode == "sum":
            raise UsageError("--reload would count these records twice in a rollup: use `fastclick rebuild`")
        if mode == "append" and not running.allow_duplicates:
            raise UsageError(
                "--reload would append these rows again: add --allow-duplicates, or use `fastclick rebuild`"
            )

    def _fail(self, item: Item, error: InputError) -> None:
        message = str(error) if self._keep_raw else error.message
        if self._options.running.atomic:
            raise InputError(f"{item.source.path}: {message}")
        item.settle("failed", message)


def _skip_message(other_rules: bool) -> str:
    if other_rules:
        return "already loaded, but the rules have changed since: to apply them, use --reload or `fastclick rebuild`"
    return "already loaded"
