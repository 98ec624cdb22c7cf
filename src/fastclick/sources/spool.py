"""Keeps a content that was slow to decompress in a temporary file, in a compression that is fast."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
lazy from compression import zstd

from fastclick.sources.base import Reader
from fastclick.sources.streams import Sequential, StreamReader

# The copy is a few times the original's size, and several are made at a time.
ROOM_PER_BYTE = 40


def temporary_room() -> int:
    """The free bytes of the temporary folder; none if there is no such folder."""
    try:
        return shutil.disk_usage(tempfile.gettempdir()).free
    except OSError:
        return 0


def spool(content: Iterator[memoryview], stored_size: int) -> Reader | None:
    """A reader of the copy. None if there is no room for one."""
    if temporary_room() < ROOM_PER_BYTE * stored_size:
        return None
    with suppress(OSError), ExitStack() as cleanup:
        file = cleanup.enter_context(tempfile.TemporaryFile())
        packer = zstd.ZstdCompressor(
            options={zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}
        )
        for data in content:
            file.write(packer.compress(data))
        file.write(packer.flush())
        file.flush()
        size = file.tell()
        file.seek(0)
        cleanup.pop_all()
        return StreamReader(Sequential(file, size), None, stored_size / size)
    return None
