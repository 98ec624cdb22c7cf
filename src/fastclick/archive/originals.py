"""Removes a file that has been archived, and never one that has changed, has a writer or has only taken its name."""

import glob
import os
from contextlib import suppress

from fastclick.archive.stores import rename_new
from fastclick.sources.files import OpenFile
from fastclick.sources.signatures import is_unchanged
from fastclick.sources.writers import Writers, is_written

_ASIDE = ".leaving"


class InUse(Exception):
    """The file is not finished, so it stays for now. This is no failure."""


def require_finished(file: OpenFile, signature: str, trusted: bool) -> None:
    """`trusted`: it may be taken for closed even if not every writer can be seen."""
    status = os.fstat(file.descriptor)
    written = is_written(file.descriptor)
    if written or (written is None and Writers().hold((status.st_dev, status.st_ino))):
        raise InUse("a process has it open for writing")
    sees_writers = os.geteuid() in (0, status.st_uid) and os.path.isdir("/proc/self/fd")
    if written is None and not (trusted or sees_writers):
        raise InUse("whether a process still writes to it cannot be seen: run as its owner, or give --closed-after")
    if not is_unchanged(file.descriptor, signature):
        raise InUse("it has changed since it was loaded")


def remove(path: str, file: OpenFile, signature: str, trusted: bool) -> None:
    """Sets the file aside first, where no writer will open it, so that what is checked is what is deleted."""
    folder, name = os.path.split(path)
    aside = os.path.join(folder, f".{name}{_ASIDE}")
    if os.path.lexists(aside):
        _put_back(aside)
    os.rename(path, aside)
    try:
        if not os.path.samestat(os.lstat(aside), file.status):
            raise InUse("another file has taken its name")
        require_finished(file, signature, trusted)
        os.unlink(aside)
    finally:
        if os.path.lexists(aside):
            _put_back(aside)


def restore(pattern: str) -> None:
    """Puts back what a killed run had set aside."""
    pattern = glob.escape(pattern) if os.path.lexists(pattern) else pattern
    folder, name = os.path.split(pattern)
    for hidden in os.path.join(folder, f".{name}{_ASIDE}"), os.path.join(pattern, "**", f".*{_ASIDE}"):
        for aside in glob.glob(hidden, recursive=True):
            with suppress(FileNotFoundError):
                _put_back(aside)


def _put_back(aside: str) -> None:
    folder, name = os.path.split(aside)
    path = os.path.join(folder, name[1 : -len(_ASIDE)])
    try:
        rename_new(aside, path)
    except FileExistsError:
        if os.path.samefile(aside, path):
            os.unlink(aside)
        else:
            rename_new(aside, f"{path}-{os.lstat(aside).st_mtime_ns}")
