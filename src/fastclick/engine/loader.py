"""Takes sources through their history, their format and their job, in order, and feeds the pieces to the pipeline."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from functools import lru_cache, partial
from itertools import takewhile, zip_longest

from fastclick import jobs
from fastclick.engine.bundles import joins, parse_together
from fastclick.engine.feeder import Feeder
from fastclick.engine.history import History
from fastclick.engine.identity import strictest_mode
from fastclick.engine.intake import Intake, Item
from fastclick.engine.pieces import piece_of, retry_options
from fastclick.engine.pipeline import Rewind
from fastclick.engine.spans import Origin
from fastclick.engine.survey import Surveyed, survey
from fastclick.errors import DatabaseError, InputError, UsageError
from fastclick.jobs import Binder, Binding
from fastclick.options import Options, Reading
from fastclick.postgres import catalog, ledger, runs
from fastclick.postgres.connection import storable
from fastclick.postgres.ledger import Sighting
from fastclick.reading import Block, Cursor, Opened
from fastclick.report import FileReport

SIGNATURES_PER_QUERY = 2000


class Loader:
    def __init__(self, feeder: Feeder, options: Options, workers: int) -> None:
        self.bindings: dict[Binding, None] = {}
        self.targets: set[int] = set()  # whose history it has looked at
        self._feeder = feeder
        self._pipeline = feeder.pipeline
        self._options = options
        self._workers = workers
        self._reading = jobs.reading_options(options)
        self._keep_raw = jobs.keeps_raw(options.rules)
        self._retry_options = lru_cache(lambda reading, binding: retry_options(reading, options.rules, binding))
        self.binder = Binder(options, partial(self._pipeline.control, catalog.find_table))

    def load_files(self, items: Sequence[Item]) -> None:
        """Returns once all that could be loaded is on disk."""
        while True:
            try:
                self.one_pass(items)
                self._pipeline.make_durable()
                return
            except Rewind as why:
                self._feeder.rewind(why)

    def load_pipe(self, item: Item) -> None:
        try:
            with closing(Opened(item.source, self._reading)) as pipe:
                binding = pipe.bind(self.binder)
                blocks = Cursor(pipe, binding, self._feeder.sizing).blocks(pipe.reader)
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
        options = self._retry_options(reading, binding) if binding.outputs else ""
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

    def one_pass(self, items: Sequence[Item]) -> None:
        """Returns once all has committed, though perhaps not to disk. Raises Rewind."""
        history = History(self._pipeline, self._options, self._feeder.flush)
        for start in range(0, len(items), SIGNATURES_PER_QUERY):
            some = items[start : start + SIGNATURES_PER_QUERY]
            seen = history.find_seen([item.source for item in some])
            unseen = []
            for item in some:
                item.whole = None
                if sighted := seen.get(item.source.signature or ""):
                    item.whole = item.source.signature
                    item.settle("skipped", _skip_message(sighted.other_rules))
                else:
                    unseen.append(item)
            self._read(unseen, history)
        self._feeder.bytes_done = items[-1].bytes_before + (items[-1].source.size or 0)
        self._feeder.submit()
        self._pipeline.drain()
        if met := {target.id: target.name for target in history.tables.values() if target.id not in self.targets}:
            self._pipeline.control(runs.note_tables, self._pipeline.run, list(met.values()))
            self.targets.update(met)

    def _read(self, items: Sequence[Item], history: History) -> None:
        remaining = iter(items)
        sources = [item.source for item in items]
        with closing(survey(sources, self._reading, self._workers, self._feeder.tick, self._keep_raw)) as groups:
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
        binding = None if file.growing and file.format.name == "empty" else file.bind(self.binder)
        if binding is None or not binding.outputs:
            item.settle("loaded", "it has no records")
            item.whole = None if file.growing else file.signature
            return []
        self._check_reload(binding)
        known = history.judge(file, binding, group, self._feeder.tick)
        other_rules = any(entry.rules != binding.digest for entry in known.entries)
        if known.skip:
            item.settle("skipped", _skip_message(other_rules))
            item.whole = file.signature
            return history.sightings(file, binding, known.entries)
        if known.offset:
            item.settle("resumed", "its earlier records were loaded under other rules" if other_rules else "")
        else:
            item.settle("loaded")
        if not (known.entries or file.bundled):
            self._bundle(group, binding, history)
        options = self._retry_options(file.format.reading, binding)
        intake = Intake(item, file, binding, history, known, self._feeder, options)
        item.intake = intake if item.follow else None
        while not intake.at_end:
            intake.feed(once=item.follow)
            if item.follow and intake.can_follow:
                break
        if intake.records:
            self.bindings[binding] = None
        elif known.offset and intake.at_end:
            item.settle("skipped", _skip_message(other_rules))
        return []

    def _bundle(self, group: Sequence[Surveyed], binding: Binding, history: History) -> None:
        """Parses a new file together with the new ones that follow it."""

        def belongs(file: Surveyed) -> bool:
            if len(file.head) < self._feeder.sizing.bytes and joins(group[0], file) and not history.may_know(file):
                with suppress(InputError):  # it shows again when the file's turn comes
                    return file.bind(self.binder) is binding
            return False

        files = list(takewhile(belongs, group))
        for file, block in zip_longest(files, parse_together(files, binding) if len(files) > 1 else ()):
            file.bundled, file.block = True, block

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
