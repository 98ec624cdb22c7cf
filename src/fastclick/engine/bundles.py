"""Parses small files of one kind as a single block, since setting up a parser costs more than such a file does."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from fastclick.errors import InputError
from fastclick.jobs import Binding
from fastclick.plan import Parsed
from fastclick.reading import Block, Opened
from fastclick.tables import Batch, Rows


def joins(first: Opened, file: Opened) -> bool:
    """Whether it is whole lines, which mean the same after those of another file."""
    head = file.head
    if file.growing or not (file.short and head and head[-1] == ord("\n") and ord("!") <= head[0] <= ord("~")):
        return False
    # Formats that keep no state are shared between files, or are plain NDJSON.
    return file.format is first.format or (file.format == first.format and file.format.name == "ndjson")


def parse_together(files: Sequence[Opened], binding: Binding) -> list[Block]:
    """Each file's only block; or none at all, if one is malformed and the files must go one by one."""
    offsets = list(accumulate((len(file.head) for file in files), initial=0))
    try:
        parsed = files[0].format.parser(binding.plan).parse(b"".join(file.head for file in files), True)
    except InputError:
        return []
    firsts = parsed.starts.searchsorted(offsets)
    if not _is_plain(parsed) or (firsts != parsed.ends.searchsorted(offsets, "right")).any():
        return []
    batch = binding.apply(parsed)
    blocks = []
    for file, offset, (start, end) in zip(files, offsets, pairwise(firsts.tolist()), strict=False):
        starts, ends = parsed.starts[start:end] - offset, parsed.ends[start:end] - offset
        part = _part(batch, start, end)
        blocks.append(Block(binding, part, file.head, 0, 1, starts, ends, [], True, False, is_copy=True))
    blocks[0].batch.scrubbed = batch.scrubbed
    return blocks


def _is_plain(parsed: Parsed) -> bool:
    return not (parsed.malformed or parsed.open_tail or any(context for _, context in parsed.contexts))


def _part(batch: Batch, start: int, end: int) -> Batch:
    parts, shift = [], np.int32(start)
    for rows in batch.rows:
        first, last = rows.records.searchsorted((start, end)).tolist()
        columns = [column.slice(first, last - first) for column in rows.columns]
        parts.append(Rows(columns, rows.records[first:last] - shift))
    rejects = [each._replace(record=each.record - start) for each in batch.rejects if start <= each.record < end]
    first, last = batch.filtered.searchsorted((start, end)).tolist()
    return Batch(end - start, parts, rejects, batch.filtered[first:last] - shift)
