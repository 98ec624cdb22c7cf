"""A plain file that is still being written. It is held open, so that it can be followed wherever it is moved."""

import os
import weakref

from fastclick.errors import InputError
from fastclick.sources import compression
from fastclick.sources.base import Reader, Source, unreadable
from fastclick.sources.files import TRUNCATED, OpenFile
from fastclick.sources.signatures import signature_of
from fastclick.sources.streams import StreamReader, needs_transcoding

# So much of the start, and of what was read last, must be unchanged for the content to count as the same.
WITNESS_BYTES = 1024


class GrowingFile(Source):
    """Its content ends at the size last noted, however long the file has become since."""

    size: int

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise unreadable(error) from error
        self.close = weakref.finalize(self, os.close, self._descriptor)
        self.closed_for_good = False
        self.note(self.stat())

    def stat(self) -> os.stat_result:
        try:
            return os.fstat(self._descriptor)
        except OSError as error:
            raise unreadable(error) from error

    def note(self, status: os.stat_result) -> None:
        self.status, self.size, self.signature = status, status.st_size, signature_of(status, self._descriptor)

    def has_writer(self) -> bool:
        """Some writers cannot be seen, and some open the file anew for each line."""
        return not self.closed_for_good

    def read(self, offset: int, size: int) -> bytes:
        try:
            return os.pread(self._descriptor, size, offset)
        except OSError as error:
            raise unreadable(error) from error

    def may_be_copy_of(self, other: GrowingFile) -> bool:
        start = self.read(0, WITNESS_BYTES)
        return bool(start) and other.read(0, len(start)) == start and self.size <= other.stat().st_size

    def open(self, encoding: str | None = None) -> Reader:
        if needs_transcoding(encoding) or compression.detect(self.read(0, WITNESS_BYTES)):
            file = OpenFile(self.path)
            self.note(file.status)
            return StreamReader(file, encoding)
        return GrowingReader(self)


class GrowingReader(Reader):
    """Goes on when `end` is moved. A file that was truncated may by then be longer than before, so `check` compares."""

    def __init__(self, file: GrowingFile) -> None:
        self.end = file.size
        self._file = file
        self._cursor = 0
        self._ahead = self._first = self._last = b""

    def peek(self, size: int) -> memoryview:
        size = max(0, min(size, self.end - self._cursor))
        if len(self._ahead) < size:
            self._ahead = self._file.read(self._cursor, size)
            if len(self._ahead) < size:
                raise InputError(TRUNCATED)
            if not self._cursor:
                self.check()
                self._first = self._ahead[:WITNESS_BYTES]
        return memoryview(self._ahead)[:size]

    def advance(self, size: int) -> None:
        self._last = (self._last + self._ahead[max(0, size - WITNESS_BYTES) : size])[-WITNESS_BYTES:]
        self._cursor += size
        self._ahead = b""

    def check(self) -> None:
        for offset, witness in (0, self._first), (self._cursor - len(self._last), self._last):
            if self._file.read(offset, len(witness)) != witness:
                raise InputError(TRUNCATED)

    def close(self) -> None:
        """The descriptor is the source's."""
        self._ahead = b""
