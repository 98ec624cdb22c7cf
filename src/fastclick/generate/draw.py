"""Draws whole columns of text with numpy, and joins them with Arrow."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from numpy.typing import NDArray

CHUNK_ROWS = 16_384
FIRST_MOMENT_MS = int(datetime(2024, 3, 1, tzinfo=UTC).timestamp()) * 1000
MS_PER_RECORD = 100


class Vocabulary:
    """Words to draw from. Without weights, popularity falls with rank, as it does for pages and partners."""

    def __init__(self, words: Sequence[str], weights: Sequence[float] | None = None) -> None:
        self.words = pa.array(words, pa.string())
        totals = np.cumsum(weights or 1 / np.arange(3, len(words) + 3))
        self._bounds = totals / totals[-1]

    def draw(self, random: Generator, count: int) -> pa.Array:
        return self.words.take(np.searchsorted(self._bounds, random.random(count)))


def chunks(start: int, rows: int) -> Iterator[NDArray[np.int64]]:
    """The records' numbers."""
    for first in range(start, start + rows, CHUNK_ROWS):
        yield np.arange(first, min(first + CHUNK_ROWS, start + rows))


def join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def contents(lines: pa.Array) -> bytes:
    """All the strings, end to end."""
    _, offsets, data = lines.buffers()
    bounds = np.frombuffer(offsets, np.int32)
    return bytes(memoryview(data)[bounds[lines.offset] : bounds[lines.offset + len(lines)]])


def decimal(numbers: NDArray[np.int64], width: int = 0) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def hexadecimal(numbers: NDArray[np.uint64]) -> pa.Array:
    digits = pa.py_buffer(numbers.astype(">u8").tobytes().hex().encode())
    return pa.Array.from_buffers(pa.binary(16), len(numbers), [None, digits]).cast(pa.string())


def scramble(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's mixing step. It is one-to-one, so distinct numbers stay distinct."""
    mixed: NDArray[np.uint64] = numbers + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def moments(random: Generator, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Milliseconds since 1970, which increase with the records' numbers."""
    return FIRST_MOMENT_MS + numbers * MS_PER_RECORD + random.integers(MS_PER_RECORD, size=len(numbers))


def spell_seconds(ms: NDArray[np.int64], format: str) -> pa.Array:
    seconds, places = np.unique(ms // 1000, return_inverse=True)
    return pc.strftime(pa.array(seconds, pa.timestamp("s")), format, "C").take(places)


def addresses(random: Generator, count: int) -> pa.Array:
    """Client addresses, a tenth of them IPv6."""
    octets = [decimal(random.integers(1, top, size=count)) for top in (224, 255, 255, 255)]
    six = random.random(count) < 0.1
    groups = random.integers(1, 1 << 16, size=(six.sum(), 4)).tolist()
    spelled = pa.array([f"2001:db8:{a:x}:{b:x}::{c:x}:{d:x}" for a, b, c, d in groups], pa.string())
    return pc.replace_with_mask(pc.binary_join_element_wise(*octets, "."), pa.array(six), spelled)
