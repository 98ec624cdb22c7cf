"""Feeds one file's new records to the pipeline: in one go, or a block at a time as it grows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastclick.engine.feeder import Feeder
from fastclick.engine.fingerprint import Fingerprint
from fastclick.engine.history import History, Known
from fastclick.engine.pieces import FileProgress
from fastclick.engine.survey import Surveyed
from fastclick.jobs import Binding
from fastclick.reading import Block, Cursor, Loaded
from fastclick.report import FileReport, FileStatus
from fastclick.sources import Source
from fastclick.sources.growing import GrowingReader


@dataclass
class Item:
    """A source on its way through a run."""

    source: Source
    report: FileReport
    bytes_before: int = 0
    whole: str | None = None  # the signature of a version of which nothing is left to load
    follow: bool = False  # stop after one block if it can be gone on with
    intake: Intake | None = None  # with `follow`: where it was left

    def settle(self, status: FileStatus, message: str = "") -> None:
        """A second pass skips or resumes what the first one loaded, which is no news to the user."""
        if status == "failed" or not self.report.records:
            self.report.status, self.report.message = status, message


class Intake:
    def __init__(
        self, item: Item, file: Surveyed, binding: Binding, history: History, known: Known, feeder: Feeder, options: str
    ) -> None:
        self.file = file
        self.records = 0
        self.moves = 0  # steps taken in the ledger
        self.at_end = False
        self._item = item
        self._binding = binding
        self._history = history
        self._known = known
        self._feeder = feeder
        self._options = options  # for its rejects
        self._cursor = Cursor(file, binding, feeder.sizing)
        self._seen = Fingerprint()
        self._progress: FileProgress | None = None

    @property
    def entries(self) -> set[str]:
        """The ledger's entries that it moves."""
        return {entry.id for entry in self._progress.entries} if self._progress else set()

    @property
    def offset(self) -> int:
        return self._cursor.offset

    @property
    def can_follow(self) -> bool:
        """Without a record, the format is still a guess; and a table that had all of the file takes no more of it."""
        skipped = any(verdict.skip for verdict in self._known.verdicts.values())
        return isinstance(self.file.reader, GrowingReader) and self.file.growing and bool(self.entries) and not skipped

    def travel_light(self) -> None:
        """Drops the file's start, which would add up over hundreds of followed files."""
        self.file.head = self.file.sample = self.file.first_record = memoryview(b"")

    def go_on(self) -> None:
        """Feeds the next block of a file that it can follow."""
        file = self.file
        assert isinstance(file.reader, GrowingReader)
        file.reader.end = file.source.size or 0
        file.signature, file.growing = file.source.signature, file.source.has_writer()
        self.feed(once=True)

    def feed(self, *, once: bool) -> None:
        """Up to the reader's end, or `once` for one block. While the file grows, an unterminated record waits."""
        finish = not self.file.growing
        loaded = Loaded(self._known.offset, self._pass_over) if self._known.offset else None
        if self.file.block:
            blocks: Iterable[Block] = [self._cursor.judge(self.file.block)]
        else:
            blocks = self._cursor.blocks(self.file.reader, finish=finish, loaded=loaded, once=once)
        for block in blocks:
            self.at_end = block.final
            if self._progress or block.batch.records or loaded:
                self._take(block, finish)
            else:
                self._seen.feed(block.data)
            del block  # before the next is parsed
        if finish and self.at_end:
            self._item.whole = self.file.signature

    def _pass_over(self, data: memoryview, ends: NDArray[np.int64]) -> None:
        self._seen.feed(data, ends)
        self._feeder.tick()

    def _take(self, block: Block, finish: bool) -> None:
        file, binding, feeder = self.file, self._binding, self._feeder
        sink = feeder.sink(binding)
        if self._progress is None:
            fresh = self._history.fresh_entry(file, binding)
            verdicts = self._known.verdicts
            self._progress = FileProgress(file, self._seen, self._item.report, sink, verdicts, fresh, self._options)
        piece = self._progress.take(block, finish)
        file.reader.check()
        if block.final and finish:
            piece.sightings = self._history.sightings(file, binding, self._progress.entries)
        self.records += piece.records
        self.moves += len(piece.moves)
        feeder.bytes_done = self._item.bytes_before + block.progress_in(file.source)
        if piece.records or piece.moves or piece.sightings:
            feeder.add(sink, piece)
