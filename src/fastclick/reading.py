"""Reads one source through its format and its job, block by block."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastclick import _core, formats
from fastclick.errors import InputError, UsageError
from fastclick.formats import Format
from fastclick.jobs import Binder, Binding
from fastclick.options import Reading
from fastclick.plan import Parsed, Parser
from fastclick.sources import Reader, Source
from fastclick.tables import Batch, Reject

HEAD_BYTES = 256 << 10
LARGEST_HEAD_BYTES = 64 << 20  # it grows to hold the first record, which can be no larger
# Large enough that Python's share of a block is noise, small enough that a few in flight keep memory low.
BLOCK_BYTES = 4 << 20
COPY_WEIGHT = 2  # a block that is not mapped has its text in memory beside its rows
REVISITED_BYTES = 512 << 10  # of a mapped block, in memory at once while its rejects are looked up
# A file has the wrong format when most of its first records fail. A handful of records are no evidence.
FIRST_RECORDS = 100
FEWEST_RECORDS = 10


class Rejected(NamedTuple):
    """A rejected record and its place. Without `keep_raw`, it holds no input text."""

    line: int
    offset: int
    reason: str
    raw: bytes | None
    context: bytes | None  # goes before `raw` to parse it alone
    cause: str  # the reason without the record's own text
    open_tail: bool


@dataclass
class BlockSize:
    bytes: int
    growth: float = 1  # how much larger a mapped block can be in the same memory

    def next_from(self, reader: Reader) -> int:
        return int(self.bytes * self.growth) if reader.mapped else max(self.bytes // COPY_WEIGHT, 1)


@dataclass
class Block:
    """Consecutive whole records of a source, and what the job made of them."""

    binding: Binding
    batch: Batch
    data: memoryview  # the bytes consumed
    offset: int  # of `data` in the source's content
    line: int  # on which `data` starts
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    contexts: list[tuple[int, bytes]]
    final: bool
    open_tail: bool
    is_copy: bool = False  # of the source's bytes, which takes memory for as long as the block lives
    mapped_by: Reader | None = None  # `data` then follows the file, whatever happens to that
    stored_position: int = 0  # about where it ends in the source as stored

    @classmethod
    def of(cls, binding: Binding, parsed: Parsed, data: memoryview, offset: int, line: int, final: bool) -> Self:
        batch = binding.apply(parsed)
        return cls(
            binding, batch, data, offset, line, parsed.starts, parsed.ends, parsed.contexts, final, parsed.open_tail
        )

    @property
    def size(self) -> int:
        return len(self.data)

    @property
    def weight(self) -> int:
        """The size of a mapped block that would take as much memory."""
        return COPY_WEIGHT * self.size if self.is_copy else self.size

    def progress_in(self, source: Source) -> int:
        """How many of the source's stored bytes are done with this block."""
        if source.size is None:
            return self.stored_position
        return source.size if self.final else min(self.stored_position, source.size)

    def context(self, record: int) -> bytes:
        return next((text for first, text in reversed(self.contexts) if first <= record), b"")

    def describe(self, rejects: Iterable[Reject]) -> list[Rejected]:
        """Adds place and original bytes to rejects, which must be in order. Raises InputError if they may be false."""
        described = []
        line, counted = self.line, 0
        for record, cause, excerpt in rejects:
            start, end = int(self.starts[record]), int(self.ends[record])
            line += self._lines_between(counted, start)
            counted = start
            open_tail = self.open_tail and record == len(self.ends) - 1
            rejected = Rejected(line, self.offset + start, cause, None, None, cause, open_tail)
            if self.binding.keep_raw:
                reason = f"{cause}: {excerpt}" if excerpt else cause
                rejected = rejected._replace(
                    reason=reason, raw=bytes(self.data[start:end]), context=self.context(record)
                )
            described.append(rejected)
        if described and self.mapped_by:
            self.mapped_by.release(self.data)
            self.mapped_by.check()
        return described

    def _lines_between(self, start: int, end: int) -> int:
        lines = 0
        for edge in range(start - start % REVISITED_BYTES + REVISITED_BYTES, end + 1, REVISITED_BYTES):
            lines += _core.count_lines(self.data[start:edge])
            start = edge
            if self.mapped_by:
                self.mapped_by.release(self.data)
        return lines + _core.count_lines(self.data[start:end])


class Loaded(NamedTuple):
    """Blocks that end before `offset` are only parsed, to find the records' boundaries, and handed to `pass_over`."""

    offset: int
    pass_over: Callable[[memoryview, NDArray[np.int64]], None]


class Opened:
    """An open source whose format is known, and a cursor in it."""

    def __init__(self, source: Source, reading: Reading, growing: bool = False) -> None:
        self.source = source
        self.growing = growing
        self.encoding = reading.encoding
        self.reader = source.open(self.encoding)
        try:
            if self.encoding is None and (declared := formats.declared_encoding(self.reader.peek(HEAD_BYTES))):
                if not source.repeatable:
                    raise InputError(f"the XML declares the encoding {declared}: pass it as --encoding")
                self.reader.close()
                self.encoding = declared
                try:
                    self.reader = source.open(declared)
                except UsageError:
                    raise InputError("the XML declares an unknown encoding", declared) from None
            self.signature = source.signature  # of what this reader sees
            self.head = self.reader.peek(HEAD_BYTES)
            self.short = len(self.head) < HEAD_BYTES
            # A writer that does not append goes on at its old offset after a truncation, which leaves a hole.
            self.has_hole = source.repeatable and _is_hole(self.head)
            with source.open(self.encoding) if self.has_hole else nullcontext(self.reader) as reader:
                if self.has_hole:
                    _skip_hole(reader)
                self._detect(reader, reading)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.reader.close()

    def bind(self, binder: Binder) -> Binding:
        return binder.bind(self.format, self.sample, self.sample_is_all)

    def _detect(self, reader: Reader, reading: Reading) -> None:
        """Takes the sample that the format and the job are chosen by. It grows until it holds a record."""
        size = HEAD_BYTES
        while True:
            data = reader.peek(size)
            self.sample_is_all = final = len(data) < size
            self.sample = _without_fragment(data) if self.growing and final else data
            try:
                self.format = formats.detect(self.sample, final, reading)
            except formats.NeedMore:
                if size >= LARGEST_HEAD_BYTES:
                    raise InputError(f"no record ends within its first {size >> 20} MiB") from None
            else:
                end = self.format.first_record_end(data, final)
                self.first_record = None if end is None else data[:end]  # with what comes before it
                if end is not None or final or size >= LARGEST_HEAD_BYTES:
                    return
            size *= 4


class Cursor:
    """Parses a source from its first byte. It can go on once the source has grown."""

    def __init__(self, opened: Opened, binding: Binding, size: BlockSize) -> None:
        self.binding = binding
        self.offset = 0
        self._size = size
        self._line = 1
        self._format = opened.format
        self._parser: Parser | None = None
        self._judged = False

    def blocks(
        self, reader: Reader, *, finish: bool = True, loaded: Loaded | None = None, once: bool = False
    ) -> Iterator[Block]:
        """Yields blocks to the end of the content, or only one. Without `finish`, an unterminated record waits."""
        size = self._size.next_from(reader)
        self._parser = self._parser or self._format.parser(self.binding.plan)
        self._judged |= loaded is not None
        while True:
            data = reader.peek(size)
            at_end = len(data) < size
            try:
                parsed = self._parser.parse(data, at_end and finish)
                lines = _core.count_lines(data[: parsed.consumed])
            finally:
                reader.check()
            if not parsed.consumed and not at_end:
                size *= 2  # the parser refuses a record past the limit, which bounds this
                continue
            consumed = parsed.consumed
            passed = loaded and self.offset + consumed < loaded.offset and not at_end
            if loaded and passed:
                loaded.pass_over(data[:consumed], parsed.ends)
            else:
                block = self.judge(Block.of(self.binding, parsed, data[:consumed], self.offset, self._line, at_end))
                block.is_copy, block.mapped_by = not reader.mapped, reader if reader.mapped else None
                block.stored_position = int((self.offset + consumed) * reader.stored_share)
                del parsed  # what the rules did not keep of it need not outlive this step
                yield block
                del block
            reader.advance(consumed)
            self.offset += consumed
            self._line += lines
            size = self._size.next_from(reader)
            if at_end or (once and not passed):
                return

    def judge(self, block: Block) -> Block:
        """Raises InputError if these are the source's first records, and show that it has another format."""
        if block.batch.records and not self._judged:
            self._judged = True
            _refuse_wrong_format(block, self._format)
        return block


def read_source(source: Source, binder: Binder, reading: Reading) -> Iterator[Block]:
    """Yields all of a source's blocks: at least one. With no transactions to fill, smaller ones suit the cache."""
    opened = Opened(source, reading)
    try:
        yield from Cursor(opened, opened.bind(binder), BlockSize(BLOCK_BYTES // 2)).blocks(opened.reader)
    finally:
        opened.close()


def _is_hole(head: memoryview) -> bool:
    return len(head) == HEAD_BYTES and not head[0] and bytes(head) == bytes(HEAD_BYTES)


def _skip_hole(reader: Reader) -> None:
    while _is_hole(data := reader.peek(HEAD_BYTES)):
        reader.advance(HEAD_BYTES)
    reader.advance(len(data) - len(bytes(data).lstrip(b"\0")))


def _without_fragment(head: memoryview) -> memoryview:
    """Half a line could pass for another format. JSON and XML need no line end."""
    text = bytes(head)
    return head if text.endswith((b"}", b"]", b">")) else head[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]


def _refuse_wrong_format(block: Block, format: Format) -> None:
    first = min(block.batch.records, FIRST_RECORDS)
    failed = [reject for reject in block.batch.rejects[:first] if reject.record < first]
    # A file that needs a flag fails alike in every record, however few it has.
    needs_flag = len(failed) == first and all("--" in reject.reason for reject in failed)
    if needs_flag or (first >= FEWEST_RECORDS and 2 * len(failed) > first):
        (shown,) = block.describe(failed[:1])
        raise InputError(
            f"{len(failed)} of the first {first} records fail as {format.name}; line {shown.line}: {shown.reason}",
            (shown.raw or b"")[:200].decode(errors="replace"),
        )
