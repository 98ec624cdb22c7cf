"""Replaces a window of time with what the sources say, in one transaction.

Sources with records that were never loaded are first loaded as usual. After that every source is either one that the
ledger knows, or a correction of one. So the window can be emptied and filled again without touching anyone's progress.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
import pyarrow as pa

from fastclick import jobs
from fastclick.engine.fingerprint import Fingerprint, Likeness
from fastclick.engine.history import History
from fastclick.engine.identity import Verdict, compare_all
from fastclick.engine.pieces import FileProgress, piece_of, retry_options
from fastclick.engine.pipeline import Rewind
from fastclick.engine.run import Run
from fastclick.engine.spans import Origin
from fastclick.engine.survey import Surveyed
from fastclick.errors import FastclickError, InputError, UsageError
from fastclick.jobs import Binding
from fastclick.postgres import feeds, ledger
from fastclick.postgres.clearing import Clearing
from fastclick.postgres.feeds import StoredFeed
from fastclick.postgres.ledger import Entry
from fastclick.reading import Block, Cursor, Opened
from fastclick.report import FileReport, OutputCounts
from fastclick.sources import Source
from fastclick.tables import Batch, Rows

MISSING_NAMED = 5


@dataclass
class _File:
    source: Source
    binding: Binding
    fresh: Entry
    entries: list[Entry]  # all that may describe it, in the job's tables
    likeness: dict[str, Likeness]
    earliest: int | None  # the UTC minute of its first rows
    corrects: list[Entry] = field(default_factory=list)

    def like(self, *wanted: Likeness) -> list[Entry]:
        """For each table, the entry of such a likeness that has come furthest."""
        found = sorted((each for each in self.entries if self.likeness[each.id] in wanted), key=lambda each: each.done)
        return list({entry.target: entry for entry in found}.values())

    @property
    def known(self) -> list[Entry]:
        return self.like(Likeness.SAME, Likeness.CONTINUES)


class Rebuild:
    def __init__(self, run: Run, start: datetime, end: datetime, drop_missing: bool) -> None:
        if any(moment.second or moment.microsecond for moment in (start, end)):
            raise UsageError("--from and --to must be whole minutes")
        self._run = run
        self._feeder = run.feeder
        self._control = run.pipeline.control
        self._window = start, end
        self._drop_missing = drop_missing
        self._reading = jobs.reading_options(run.options)
        self._settings = ledger.settings_of(run.options.rules.set)
        self._clearings: dict[str, Clearing] = {}
        self._deleted: dict[str, int] = {}

    def from_sources(self, sources: Sequence[Source]) -> None:
        if not all(source.repeatable for source in sources):
            raise UsageError("rebuild reads its sources twice, so it cannot take a pipe")
        while True:
            try:
                self._run.as_asked(lambda: self._attempt(sources), repeatable=True)
                break
            except Rewind as why:
                self._feeder.rewind(why)
        for name, deleted in self._deleted.items():
            self._run.report.outputs.setdefault(name, OutputCounts()).deleted += deleted

    def _attempt(self, sources: Sequence[Source]) -> None:
        self._clearings.clear()
        self._run.report.files.clear()
        history = History(self._run.pipeline, self._run.options, self._feeder.flush)
        files = [file for source in sources if (file := self._examine(source, history))]
        if not files:
            raise FastclickError("the sources have no records")
        self._find_corrections(files)
        behind = [file for file in files if not file.corrects and len(file.like(Likeness.SAME)) < self._tables(file)]
        if behind:
            self._run.load([file.source for file in behind])
            # A source that had all of an entry is only an older copy, once another has continued that entry.
            moved = {entry.id for file in behind for entry in file.known}
            overtaken = [file for file in files if any(entry.id in moved for entry in file.like(Likeness.SAME))]
            updated = {id(file): self._examine(file.source, history) for file in behind + overtaken}
            files = [updated.get(id(file)) or file for file in files]
        self._clear({entry.id for file in files for entry in file.known + file.corrects})
        done: set[str] = set()
        for file in files:
            ids = {entry.id for entry in file.known + file.corrects}
            if ids and done.isdisjoint(ids):
                done |= ids
                self._refill(file)
        self._feeder.flush()

    def _examine(self, source: Source, history: History) -> _File | None:
        self._feeder.path = source.path
        try:
            with closing(Surveyed(source, self._reading, self._feeder.tick)) as file:
                binding = file.bind(self._run.loader.binder)
                if not binding.outputs or file.first_record is None and file.sample_is_all:
                    return None
                targets = {clearing.target.id for clearing in self._prepare(binding)}
                history.look_up([file])
                entries, fresh = history.entries_of(file, targets), history.fresh_entry(file, binding)
                head = binding.apply(file.format.parser(binding.plan).parse(file.sample, file.sample_is_all))
                ranges = [
                    r
                    for o, rows in zip(binding.outputs, head.rows, strict=True)
                    for r in feeds.ranges_of(o, rows.columns)
                ]
                likeness = compare_all(file, entries, self._feeder.tick)
                return _File(source, binding, fresh, entries, likeness, min(ranges)[0] if ranges else None)
        except InputError as error:
            keep_raw = jobs.keeps_raw(self._run.options.rules)
            raise InputError(f"{source.path}: {error if keep_raw else error.message}") from None

    def _prepare(self, binding: Binding) -> list[Clearing]:
        sink = self._feeder.sink(binding)
        rebuilt = {each.relation.name: each for each in sink.destinations if each.output.mode != "merge"}
        if not rebuilt:
            raise UsageError("rebuild is for tables that append or sum; load a merging one again with --reload")
        for name, destination in rebuilt.items():
            if name not in self._clearings:
                clearing = self._control(Clearing, destination, sink.targets[name], self._settings, *self._window)
                if clearing.readings[0] >= clearing.readings[1]:
                    raise UsageError("--from must be before --to, which is not itself included")
                self._clearings[name] = clearing
        return [self._clearings[name] for name in rebuilt]

    def _tables(self, file: _File) -> int:
        return len(self._prepare(file.binding))

    def _find_corrections(self, files: Sequence[_File]) -> None:
        """A file corrects one that was loaded from its path and is not among the sources, but for its successor."""
        present = {entry.id for file in files for entry in file.known}
        fed = {feed.file: feed for each in self._clearings.values() for feed in self._control(each.find_feeds)}
        for file in files:
            if file.known or file.like(Likeness.OLDER):
                continue
            for entry in file.entries:
                if entry.id not in present and entry.id in fed and _is_correction(file, entry, fed[entry.id]):
                    file.corrects.append(entry)
                    present.add(entry.id)

    def _clear(self, present: set[str]) -> None:
        fed_by = {name: self._control(clearing.find_feeds) for name, clearing in self._clearings.items()}
        missing = list(
            dict.fromkeys(
                feed.path if feed.settings == self._settings else f"{feed.path} (with other --set values)"
                for own in fed_by.values()
                for feed in own
                if feed.file not in present
            )
        )
        if missing and not self._drop_missing:
            more = f" and {len(missing) - MISSING_NAMED:,} more" if len(missing) > MISSING_NAMED else ""
            raise FastclickError(
                f"the window also has rows from {', '.join(missing[:MISSING_NAMED])}{more}. Add what was loaded from"
                " there to the sources, or give up those rows with --drop-missing"
            )
        names = {d.relation.name: d.output.name for sink in self._feeder.sinks.values() for d in sink.destinations}
        self._deleted = {names[name]: self._control(each.clear, fed_by[name]) for name, each in self._clearings.items()}

    def _refill(self, file: _File) -> None:
        feeder, binding, sink = self._feeder, file.binding, self._feeder.sink(file.binding)
        feeder.path = file.source.path
        report = next((each for each in self._run.report.files if each.path == file.source.path), None)
        if report is None:
            self._run.report.files.append(report := FileReport(file.source.path))
        report.status, report.message = (
            "loaded",
            "a corrected file: only the window is replaced" if file.corrects else "",
        )
        with closing(Opened(file.source, self._reading)) as opened:
            options = retry_options(opened.format.reading, self._run.options.rules, binding)
            known, progress = file.known, None
            if file.corrects:
                verdicts = {
                    name: Verdict(skip=name not in self._clearings, sibling=_next_sibling(file, target.id))
                    for name, target in sink.targets.items()
                }
                progress = FileProgress(opened, Fingerprint(), report, sink, verdicts, file.fresh, options)
            for block in Cursor(opened, binding, feeder.sizing).blocks(opened.reader):
                if progress:
                    block.batch = self._within_window(block, block.batch.records)
                    piece = progress.take(block, True)
                else:
                    loaded = int(
                        np.searchsorted(block.ends, min(entry.done for entry in known) - block.offset, "right")
                    )
                    block.batch = self._within_window(block, loaded)
                    entries = {entry.target: entry.id for entry in known}
                    origin = Origin(report, file.fresh.path, options, known[0].target, known[0].id, entries)
                    piece = piece_of(origin, block, [0] * len(binding.outputs))
                    piece.retried = self._redone_rejects(block, known)
                opened.reader.check()
                feeder.add(sink, piece)
        if progress:
            feeder.flush()
            successors = {entry.target: entry.id for entry in progress.entries}
            for entry in file.corrects:
                self._control(feeds.hand_over, entry.id, successors[entry.target])
                self._control(ledger.drop_rejects, [entry.id], 0)

    def _within_window(self, block: Block, records: int) -> Batch:
        """The first `records` of a block; those with no row in the window count as filtered."""
        batch, kept = block.batch, []
        for destination, rows in zip(self._feeder.sink(block.binding).destinations, batch.rows, strict=True):
            inside = np.zeros(len(rows.records), bool)
            if destination.output.mode != "merge":
                clearing = self._clearings[destination.relation.name]
                readings, known = clearing.clock.readings(destination.output, rows.columns)
                start, end = clearing.readings
                inside = known & (readings >= start) & (readings < end) & (rows.records < records)
            kept.append(
                rows if inside.all() else Rows([c.filter(pa.array(inside)) for c in rows.columns], rows.records[inside])
            )
        rejects = [reject for reject in batch.rejects if reject.record < records]
        handled = np.zeros(records, bool)
        handled[np.concatenate([rows.records for rows in kept])] = True
        handled[[reject.record for reject in rejects]] = True
        return replace(
            batch, records=records, rows=kept, rejects=rejects, filtered=np.flatnonzero(~handled).astype(np.int32)
        )

    def _redone_rejects(self, block: Block, entries: Sequence[Entry]) -> list[int]:
        """The stored rejects of the records that are being decided anew, which a later retry must not load again."""
        batch = block.batch
        redone = np.delete(block.starts[: batch.records], batch.filtered) + block.offset
        if not len(redone):
            return []
        stored = self._control(ledger.find_rejects, [entry.id for entry in entries], int(redone[0]), int(redone[-1]))
        offsets = set(redone.tolist()) if stored else set()
        return [id for id, offset in stored if offset in offsets]


def _is_correction(file: _File, entry: Entry, feed: StoredFeed) -> bool:
    if entry.head == file.fresh.head:
        return entry.path == file.fresh.path or file.likeness[entry.id] is Likeness.DIFFERS_LATE
    # After a rotation the path holds the next log, which starts where this one ended.
    early = file.earliest is not None and file.earliest <= (feed.first + feed.last) // 2
    return entry.path == file.fresh.path and early


def _next_sibling(file: _File, target: int) -> int:
    related = (entry for entry in file.entries if (entry.target, entry.head) == (target, file.fresh.head))
    return 1 + max((entry.sibling for entry in related), default=-1)
