"""A local file's signature: what shows, without reading it, that it is the same file and has not changed.

Size, time and inode are not enough. A deleted file's inode goes to the next one at once, and tar and rsync set times.
"""

import ctypes
import os
import struct

# From Linux's <linux/stat.h> and <linux/fcntl.h>. Python wraps statx only from 3.15.
_AT_FDCWD, _AT_EMPTY_PATH, _STATX_BTIME = -100, 0x1000, 0x800
_STATX = struct.Struct("=I76xqI164x")  # the mask of the fields given, and the birth time
_statx = getattr(ctypes.CDLL(None), "statx", None)


def version_of(status: os.stat_result) -> str:
    """Tells apart the versions of a file that is held open, whose inode no other can get."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}:"


def signature_of(status: os.stat_result, file: str | int) -> str:
    """`file` is a path or a descriptor. With no birth time the change time serves, which a rename also moves."""
    return f"{version_of(status)}{_birth_time(status, file) or status.st_ctime_ns}"


def is_unchanged(descriptor: int, signature: str) -> bool:
    """Also if it has been renamed since the signature was taken."""
    status = os.fstat(descriptor)
    return signature.startswith(version_of(status) + _birth_time(status, descriptor))


def _birth_time(status: os.stat_result, file: str | int) -> str:
    if _statx is None:
        return str(getattr(status, "st_birthtime", ""))
    where = (file, b"", _AT_EMPTY_PATH) if isinstance(file, int) else (_AT_FDCWD, os.fsencode(file), 0)
    answer = ctypes.create_string_buffer(_STATX.size)
    failed = _statx(*where, _STATX_BTIME, answer)
    given, seconds, nanoseconds = _STATX.unpack(answer.raw)
    return f"{seconds}.{nanoseconds}" if not failed and given & _STATX_BTIME and seconds else ""
