"""What the ledger keeps of a content, and how another content compares with that. All of it is a stored format.

- The *digest* is BLAKE3 of the content up to the end of the last loaded record. It proves that a file starts with what
  was loaded, wherever spans were cut.
- The *sequel* is the digest through 1 KiB after the first record. It keeps a look-up from meeting every file that has
  the same first record.
- *Line marks* are the running CRC-32 at the end of each record in the first 64 KiB. They tell a short copy from another
  file that only starts alike.
- The *ladder* holds short digests at offsets that grow from 64 KiB by about a tenth each. It shows an edit in a file
  that has also become shorter.
- *Ends* are the sizes and digests that the content had when loads finished, so that a copy from then is recognised.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import pairwise
from typing import Any

import numpy as np
from blake3 import blake3
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from fastclick.postgres.ledger import Entry
from fastclick.reading import Opened

OPENING = 64 << 10
ENDS_KEPT = 32
_MARKS = np.dtype([("offset", "<u2"), ("crc", "<u4")])
_END = struct.Struct("<Q16s")
_RUNG_BYTES = 8
_SEQUEL_BYTES = 1 << 10


def digest_of(data: bytes | memoryview) -> bytes:
    return blake3(data).digest()


def sequel_end(file: Opened) -> int:
    return len(file.first_record or file.head) + _SEQUEL_BYTES


class Fingerprint:
    def __init__(self) -> None:
        self.size = 0
        self.ladder = b""
        self._hasher = blake3()
        self._marks = bytearray()
        self._crc = 0

    def feed(self, data: memoryview, record_ends: NDArray[np.int64] | None = None) -> None:
        """`record_ends` are offsets in `data`, in order."""
        if (room := OPENING - self.size) > 0:
            if record_ends is None:
                self._crc = crc32(data[:room], self._crc)
            else:
                self._mark(data[:room], record_ends[: record_ends.searchsorted(room)])
        while data:
            rung = len(self.ladder) // _RUNG_BYTES
            room = (OPENING << rung // 8) * (8 + rung % 8) // 8 - self.size
            self._hasher.update(data[:room])
            self.size += min(room, len(data))
            if room <= len(data):
                self.ladder += self._hasher.digest(_RUNG_BYTES)
            data = data[room:]

    @property
    def digest(self) -> bytes:
        return self._hasher.digest()

    @property
    def end(self) -> bytes:
        return _END.pack(self.size, self.digest)

    def advance(self, entry: Entry, **changes: Any) -> Entry:
        """The entry, loaded up to here."""
        marks = bytes(self._marks)
        return replace(entry, done=self.size, digest=self.digest, line_marks=marks, ladder=self.ladder, **changes)

    def finish(self, entry: Entry) -> Entry:
        """The entry, for a content that ends here."""
        ends = entry.ends if self.ends_like(entry) else (entry.ends + self.end)[-ENDS_KEPT * _END.size :]
        return replace(entry, ends=ends, complete=True)

    def ends_like(self, entry: Entry) -> bool:
        return self.end in entry.ends

    def _mark(self, data: memoryview, ends: NDArray[np.int64]) -> None:
        """With many small files this runs for every record, so the loop does nothing else."""
        crc, cuts = self._crc, [0, *ends.tolist()]
        marks = np.empty(len(ends), _MARKS)
        marks["offset"] = ends + self.size
        marks["crc"] = [crc := crc32(data[start:end], crc) for start, end in pairwise(cuts)]
        self._marks += marks.tobytes()
        self._crc = crc32(data[cuts[-1] :], crc)


class Likeness(Enum):
    SAME = auto()
    OLDER = auto()  # a copy from when it was shorter
    CONTINUES = auto()  # the content starts with all that is loaded, and may have more
    SHORTER = auto()  # the content ends early, and nothing shows whether it differs
    DIFFERS_EARLY = auto()  # within the first 64 KiB
    DIFFERS_LATE = auto()


def last_mark(entry: Entry, size: int) -> tuple[int, int]:
    """The offset and checksum of the last loaded record that ends within `size` bytes and the opening."""
    marks = np.frombuffer(entry.line_marks, _MARKS)
    within = int(np.count_nonzero(marks["offset"] <= min(size, OPENING - 1)))
    return (int(marks["offset"][within - 1]), int(marks["crc"][within - 1])) if within else (0, 0)


def compare(head: memoryview, content: Iterator[memoryview], entries: Sequence[Entry]) -> dict[str, Likeness]:
    """Reads as much of a content as it takes to compare it with each entry. `head` is its opening, or more."""
    found: dict[str, Likeness] = {}
    for entry in entries:
        offset, checksum = last_mark(entry, len(head))
        if crc32(head[:offset]) != checksum:
            found[entry.id] = Likeness.DIFFERS_EARLY
    waiting = sorted((entry for entry in entries if entry.id not in found), key=lambda entry: entry.done)
    if not waiting:
        return found

    seen = Fingerprint()

    def difference(entry: Entry) -> Likeness:
        late = bool(seen.ladder) and seen.ladder[:_RUNG_BYTES] == entry.ladder[:_RUNG_BYTES]
        return Likeness.DIFFERS_LATE if late else Likeness.DIFFERS_EARLY

    for data in content:
        if not waiting:
            return found
        while waiting and waiting[0].done <= seen.size + len(data):
            entry = waiting.pop(0)
            cut = entry.done - seen.size
            seen.feed(data[:cut])
            data = data[cut:]
            found[entry.id] = Likeness.CONTINUES if seen.digest == entry.digest else difference(entry)
        seen.feed(data)
        found |= {entry.id: difference(entry) for entry in waiting if not entry.ladder.startswith(seen.ladder)}
        waiting = [entry for entry in waiting if entry.id not in found]
    for entry in entries:
        if seen.ends_like(entry):
            found[entry.id] = Likeness.SAME if seen.size >= entry.done else Likeness.OLDER
        found.setdefault(entry.id, Likeness.SHORTER)
    return found
