"""Which files are held open for writing, as far as /proc shows: on Linux, by processes that we may inspect."""

import fcntl
import os
import signal
import stat
import sys
import time
from contextlib import suppress

Identity = tuple[int, int]  # device and inode


class Writers:
    """One look at /proc serves many files. It is taken when first needed, and again once it has aged."""

    def __init__(self) -> None:
        self._held: set[Identity] = set()
        self._expires = 0.0

    def hold(self, file: Identity) -> bool:
        started = time.monotonic()
        if started >= self._expires:
            self._held = {held for pid in _list("/proc") if pid.isdigit() for held in _written_by(pid)}
            ended = time.monotonic()
            self._expires = ended + 50 * (ended - started)  # looking takes at most a fiftieth of the time
        return file in self._held


def is_written(descriptor: int) -> bool | None:
    """Asks the kernel, which knows of every process but tells only the file's owner or one with CAP_LEASE."""
    if sys.platform != "linux":
        return None
    try:
        # Should someone open the file during the lease, the kernel's notice must not be the deadly SIGIO.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) or None
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _written_by(pid: str) -> list[Identity]:
    written = []
    for descriptor in _list(f"/proc/{pid}/fd"):
        link = f"/proc/{pid}/fd/{descriptor}"
        with suppress(OSError):
            # The link's own permissions are the mode in which the file was opened.
            if os.lstat(link).st_mode & stat.S_IWUSR:
                status = os.stat(link)
                written.append((status.st_dev, status.st_ino))
    return written
