"""Keeps a content that was slow to decompress in a temporary file, in a compression that is fast."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO

from fastclick.sources.base import Reader, Stored, unreadable
from fastclick.sources.compression import zstandard
from fastclick.sources.streams import PIECE_BYTES, StreamReader

# The copy is a few times the original's size, and several are made at a time.
ROOM_PER_BYTE = 40


class _Spooled(Stored):
    def __init__(self, file: IO[bytes], cleanup: ExitStack) -> None:
        self.size = file.tell()
        self._file, self._cleanup = file, cleanup

    def pieces(self) -> Iterator[bytes]:
        try:
            self._file.seek(0)
            while piece := self._file.read(PIECE_BYTES):
                yield piece
        except OSError as error:
            raise unreadable(error) from error

    def close(self) -> None:
        self._cleanup.close()


def spool(content: Iterator[memoryview], stored_size: int) -> Reader | None:
    """A reader of the copy. None if there is no room for one."""
    zstd = zstandard()
    with suppress(OSError), ExitStack() as cleanup:
        if shutil.disk_usage(tempfile.gettempdir()).free < ROOM_PER_BYTE * stored_size:
            return None
        file = cleanup.enter_context(tempfile.TemporaryFile())
        packer = zstd.ZstdCompressor(
            options={zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}
        )
        for data in content:
            file.write(packer.compress(data))
        file.write(packer.flush())
        file.flush()
        scale = stored_size / file.tell()
        return StreamReader(_Spooled(file, cleanup.pop_all()), None, scale)
    return None
