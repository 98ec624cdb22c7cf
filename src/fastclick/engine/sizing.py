"""Decides the size of a load's blocks, and so of its spans: each has a fixed cost, and a few are in memory at once."""

from collections.abc import Callable

from fastclick import reading
from fastclick.engine.spans import Span
from fastclick.options import number_setting

SMALLEST_BLOCK = 16 << 10
# Under --max-rate, a block is about a fifth of a second's worth of ordinary records.
PACED_BYTES_PER_RECORD = 64
NEAR_SECONDS, MOST_GROWTH = 0.003, 4
MOST_GROWTH_OF_TEXT = 1.6


class Sizing(reading.BlockSize):
    def __init__(self, max_rate: float | None) -> None:
        super().__init__(int(number_setting("FASTCLICK_SPAN_BYTES", reading.BLOCK_BYTES, least=1)))
        if max_rate:
            self.bytes = min(self.bytes, int(max_rate * PACED_BYTES_PER_RECORD))

    def allow_for_distance(self, round_trip: Callable[[], float]) -> None:
        """A span waits for about five replies, so for a distant server spans grow."""
        if (seconds := round_trip()) > NEAR_SECONDS and self.bytes == reading.BLOCK_BYTES:
            seconds = min(seconds, round_trip(), round_trip())  # one slow reply may be a busy machine's
            self.bytes = int(self.bytes * min(max(seconds / NEAR_SECONDS, 1), MOST_GROWTH))

    def learn_from(self, span: Span) -> None:
        """Rows that are smaller than their text, as JSON's are, leave room for more."""
        has_filter = any(hints.key_filter for hints in span.sink.hints)
        self.growth = 1
        if not (span.is_long or has_filter) and len(span.pieces) == 1 and self.bytes == reading.BLOCK_BYTES:
            self.growth = min(max(span.size / max(sum(size for _, size in span.sizes()), 1), 1), MOST_GROWTH_OF_TEXT)

    def shrink(self) -> None:
        """For spans that must take less time."""
        self.bytes, self.growth = max(self.bytes // 4, min(self.bytes, SMALLEST_BLOCK)), 1
