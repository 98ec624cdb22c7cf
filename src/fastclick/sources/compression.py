"""Tells a compression by its first bytes, and inflates it."""

import re
from collections.abc import Callable, Iterator
from typing import Protocol
lazy import bz2
lazy import lzma
lazy from compression import zstd

lazy from isal import igzip_lib

from fastclick.errors import InputError

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # or a skippable frame, which pzstd writes first
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17\x72\x45\x38\x50\x90))"
    rb"|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<zip>PK\x03\x04|PK\x05\x06)"
)
# The end of a member copies what is left of its input, so a file of many small members is fed in small slices.
FEED_BYTES = 64 << 10


class Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


def detect(head: bytes) -> str | None:
    found = _MAGIC.match(head)
    return found.lastgroup if found else None


def sliced(pieces: Iterator[bytes]) -> Iterator[bytes]:
    return (piece[at : at + FEED_BYTES] for piece in pieces for at in range(0, len(piece), FEED_BYTES))


def inflate(kind: str, slices: Iterator[bytes], most: int) -> Iterator[bytes]:
    """Yields the content of every member, `most` bytes at a time or fewer.

    The standard library's file classes will not do: they take a damaged later member for the end of the file.
    """
    start, failure = _library(kind)
    try:
        for data in slices:
            while data := data.lstrip(b"\0"):  # members may be padded
                member = start()
                yield member.decompress(data, most)
                while not member.eof:
                    starved = member.needs_input
                    data = next(slices, b"") if starved else b""
                    content = member.decompress(data, most)
                    if starved and not (data or content or member.eof):
                        raise InputError(f"the {kind} data is cut off")
                    yield content
                data = member.unused_data
    except failure as error:
        raise InputError(f"the {kind} data is corrupt ({error})") from error


def _library(kind: str) -> tuple[Callable[[], Decompressor], type[Exception]]:
    """How to start on a member, and what is raised over a bad one."""
    if kind == "gzip":
        return lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP), igzip_lib.IsalError  # type: ignore[return-value]
    if kind == "bzip2":
        return bz2.BZ2Decompressor, OSError
    if kind == "xz":
        return lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), lzma.LZMAError
    return zstd.ZstdDecompressor, zstd.ZstdError
