"""Reads the one file in a zip archive."""

import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd

from fastclick.errors import InputError
from fastclick.sources.base import Seekable, Stored

_SPREADSHEET_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "Index/Document.iwa"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, EOFError, OSError, ValueError)
_ENCRYPTED = 1


class _AsFile(io.RawIOBase):
    def __init__(self, stored: Seekable) -> None:
        self._stored = stored
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._stored.size)[whence]
        if position < 0:
            raise OSError("a position before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self._stored.read_at(self._position, self._stored.size if size < 0 else size)
        self._position += len(data)
        return data


def unzip(stored: Stored, most: int, reached: Callable[[int], None]) -> Iterator[bytes]:
    """Yields the content, and tells `reached` how far into the archive that is."""
    if not isinstance(stored, Seekable):
        raise InputError("a zip archive cannot be read from a pipe, as its index is at the end: name the file")
    file = _AsFile(stored)
    try:
        with zipfile.ZipFile(file) as archive, archive.open(_only_member(archive)) as member:
            while piece := member.read(most):
                reached(file.tell())
                yield piece
    except NotImplementedError as error:
        raise InputError(f"the zip archive cannot be read ({error}): unpack it first") from error
    except _DAMAGE as error:
        raise InputError("the zip archive is cut off or corrupt") from error


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    names = set(archive.namelist())
    if names & _SPREADSHEET_PARTS or {"mimetype", "content.xml"} <= names:
        raise InputError("this is a spreadsheet or another office document: export it as CSV")
    # macOS adds hidden files to the archives that it makes.
    members = [each for each in archive.infolist() if os.path.basename(each.filename)[:1] not in ("", ".")]
    if len(members) != 1:
        raise InputError(
            f"the zip archive holds {len(members)} files, and only one can be read: unpack it, and load the folder",
            ", ".join(member.filename for member in members[:3]),
        )
    if members[0].flag_bits & _ENCRYPTED:
        raise InputError("the zip archive is encrypted: unpack it first")
    return members[0]
