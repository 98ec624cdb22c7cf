"""Reads content that comes in pieces: whatever is compressed, transcoded, piped, remote or small."""

import codecs
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice, repeat, takewhile
from typing import IO
lazy from concurrent.futures import ThreadPoolExecutor

from fastclick.errors import InputError, UsageError
from fastclick.sources import compression
from fastclick.sources.base import Reader, Stored, unreadable
lazy from fastclick.sources.zips import unzip

PIECE_BYTES = 1 << 20
# One block's worth: the next block inflates while this one is parsed.
PIECES_AHEAD = 2
# Under this many stored bytes, a thread costs more than it saves.
READ_AHEAD_BYTES = 256 << 10


class Sequential(Stored):
    """Takes over a file object, and reads it from where it stands."""

    def __init__(self, file: IO[bytes], size: int | None = None) -> None:
        self._file, self.size = file, size

    def pieces(self) -> Iterator[bytes]:
        try:
            while piece := self._file.read(PIECE_BYTES):
                yield piece
        except OSError as error:
            raise unreadable(error) from error

    def close(self) -> None:
        self._file.close()


class StreamReader(Reader):
    """Takes over `stored`, and closes it."""

    def __init__(self, stored: Stored, encoding: str | None, scale: float = 1) -> None:
        """`scale` is the source's size over that of `stored`, if that is a copy in another form."""
        self._scale = scale
        self._position = 0
        self._buffered = memoryview(b"")
        self._failure: BaseException | None = None
        with ExitStack() as cleanup:
            cleanup.callback(stored.close)
            self._pieces = self._content(stored, encoding, cleanup)
            self._cleanup = cleanup.pop_all()

    def _content(self, stored: Stored, encoding: str | None, cleanup: ExitStack) -> Iterator[bytes]:
        transcoded = needs_transcoding(encoding)
        pieces = stored.pieces()
        first = next(pieces, b"")
        pieces = chain([first], pieces)
        kind = compression.detect(first)
        self.compressed, self.slow = kind is not None, kind in ("bzip2", "xz")
        if kind == "zip":
            pieces = unzip(stored, PIECE_BYTES, self._reached)
        elif kind:
            pieces = compression.inflate(kind, self._counted(compression.sliced(pieces)), PIECE_BYTES)
        else:
            pieces = self._counted(pieces)
        if encoding and transcoded:
            pieces = _transcode(pieces, encoding)
        pieces = self._measured(pieces)
        if (kind or transcoded) and (stored.size or 0) > READ_AHEAD_BYTES:
            results = cleanup.enter_context(closing(run_ahead(repeat(_taker(pieces)), PIECES_AHEAD, threads=1)))
            return takewhile(bool, results)
        return pieces

    def _reached(self, position: int) -> None:
        self._position = position

    def _counted(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._position += len(piece)
            yield piece

    def _measured(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        size = 0
        for piece in pieces:
            size += len(piece)
            self.stored_share = self._scale * self._position / max(size, 1)
            yield piece

    def peek(self, size: int) -> memoryview:
        if len(self._buffered) < size:
            self._fill(size)
        return self._buffered[:size]

    def _fill(self, size: int) -> None:
        # A generator that has failed seems to have ended, which must never pass for the end of the content.
        if self._failure:
            raise self._failure
        parts: list[bytes | memoryview] = [self._buffered] if self._buffered else []
        held = len(self._buffered)
        try:
            while held < size and (piece := next(self._pieces, None)) is not None:
                parts.append(piece)
                held += len(piece)
        except BaseException as error:
            self._failure = error
            raise
        if held > len(self._buffered):
            self._buffered = memoryview(b"".join(parts))

    def advance(self, size: int) -> None:
        self._buffered = self._buffered[size:]

    def check(self) -> None:
        """These bytes are copies, and were checked as they were read."""

    def close(self) -> None:
        self._failure = ValueError("the reader is closed")
        self._buffered = memoryview(b"")
        self._pieces = iter(())
        self._cleanup.close()


def _taker(pieces: Iterator[bytes]) -> Callable[[], bytes]:
    """A function that gives the next piece, and an empty one only at the end."""
    filled = filter(None, pieces)
    return lambda: next(filled, b"")


def run_ahead[T](tasks: Iterable[Callable[[], T]], depth: int, threads: int) -> Generator[T]:
    """Yields the tasks' results in order, while the next `depth` are worked on."""
    pool = ThreadPoolExecutor(threads, "fastclick-read")
    try:
        submitted = map(pool.submit, tasks)
        waiting = deque(islice(submitted, depth))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(islice(submitted, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def needs_transcoding(encoding: str | None) -> bool:
    if encoding is None:
        return False
    try:
        "a".encode(encoding)  # unlike a look-up, this also refuses codecs that are not for text
    except LookupError, ValueError:
        raise UsageError(f"unknown encoding {encoding!r}: --encoding takes names such as cp1252 or utf-16") from None
    return codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig")


def _transcode(pieces: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(pieces, encoding):
            yield text.encode()
    except UnicodeError as error:
        raise InputError(
            f"the text is not valid {encoding} ({getattr(error, 'reason', error)}): check --encoding"
        ) from None
