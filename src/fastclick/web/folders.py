"""Keeps imports inside the folders named at start-up, wherever symbolic links lead."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from fastclick import sources
from fastclick.errors import InputError, UsageError
from fastclick.sources.local import File
from fastclick.sources.writers import Writers


def check_source(source: str, folders: Sequence[Path]) -> str:
    """Returns the absolute pattern. A relative one starts from the first folder."""
    if not folders:
        raise UsageError("imports have no folder to read: start `fastclick serve` with --folder")
    path = folders[0] / source
    fixed = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
    if "://" in source or ".." in path.parts or not _inside(os.path.realpath(fixed), folders):
        raise UsageError(f"{source} is outside the folders that imports may read: {', '.join(map(str, folders))}")
    return str(path)


def find(source: str, folders: Sequence[Path]) -> list[sources.Source]:
    found: list[sources.Source] = []
    writers = Writers()
    for each in sources.find([check_source(source, folders)]):
        if not isinstance(each, File):
            raise UsageError(f"{source} is not a regular file")
        with suppress(FileNotFoundError):  # rotated away just now
            found.append(_Confined(each.path, writers, folders))
    return found


def _inside(real: str, folders: Sequence[Path]) -> bool:
    return any(Path(real).is_relative_to(folder) for folder in folders)


class _Confined(File):
    """Is judged when found, and again by what was really opened, in case a link was swapped in between."""

    def __init__(self, path: str, writers: Writers, folders: Sequence[Path]) -> None:
        self._folders = folders
        super().__init__(path, os.stat(path), writers)

    def _note(self, status: os.stat_result, file: str | int) -> None:
        real = os.path.realpath(self.path)
        if not _inside(real, self._folders):
            raise InputError(f"a link leads outside the folders that imports may read: {self._way_out()}")
        with suppress(OSError):
            if os.path.samestat(os.lstat(real), status):
                return super()._note(status, file)
        raise InputError(f"{self.path} was replaced while it was being opened; run the import again")

    def _way_out(self) -> Path:
        """The link itself, since the names behind it are not ours to show."""
        path = Path(self.path)
        while path.parent != path and not _inside(os.path.realpath(path.parent), self._folders):
            path = path.parent
        return path
