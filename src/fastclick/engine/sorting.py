"""Decides which spans are long ones, written in key order, and how many blocks each of them takes."""

import math

from fastclick.engine.spans import Span
from fastclick.options import number_setting
from fastclick.sources.spool import temporary_room

# Of input. It gives an index of ten million keys about ten new ones for each page.
SORTED_BYTES = 384 << 20
FEWEST_BLOCKS, MOST_BLOCKS = 4, 96
# Of the temporary folder's free space, for all the spans in hand.
ROOM_SHARE = 0.25
# Of what has been loaded, where the server may refuse a row. That leaves all spans in flight dead in the table.
RISKED_SHARE = 0.25


class Sorting:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._most_bytes = number_setting("FASTCLICK_SORTED_BYTES", SORTED_BYTES)
        self._spans = 0  # long ones
        self._blocks = 0  # in spans of any kind, since the last failure
        self._pause = 0

    def blocks_for(self, span: Span, block_bytes: int, blocks_left: float) -> int:
        """For a span that has its first block, which `blocks_left` includes. One block makes an ordinary span."""
        blocks = 1
        if self._blocks >= self._pause and blocks_left >= FEWEST_BLOCKS and span.gains_by_sorting():
            room = ROOM_SHARE * temporary_room() / (self._workers + 1)
            most = min(MOST_BLOCKS, min(self._most_bytes, room) // block_bytes)
            # The server has nothing to do until the first span is gathered, so a short load has two for each worker.
            most = min(most, max((self._blocks + blocks_left) / (2 * self._workers) + 2, 2 * FEWEST_BLOCKS))
            if not span.sink.destinations[0].plain:
                most = min(most, RISKED_SHARE * self._blocks // self._workers)
            # Spans of one length, and as many for each worker, so that they all finish together.
            spans = math.ceil(blocks_left / max(most, 1))
            spans += -(self._spans + spans) % self._workers
            blocks = int(min(most, blocks_left // spans + 2))
        blocks = blocks if blocks >= FEWEST_BLOCKS else 1
        self._spans += blocks > 1
        self._blocks += blocks
        return blocks

    def pause(self) -> None:
        """After a failure, ordinary spans go over the same input. Going back to it is costly, so pauses grow fast."""
        self._pause = max(4 * self._pause, min(self._blocks, (self._workers + 1) * MOST_BLOCKS))
        self._spans = self._blocks = 0
