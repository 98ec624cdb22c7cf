"""An Arrow stream as blocks. A row's place is its number, and its original bytes are its JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from fastclick import _core
from fastclick.errors import InputError
from fastclick.formats.arrow import ArrowFormat
from fastclick.jobs import Binder, Binding
from fastclick.plan import Pick
from fastclick.reading import Block, Rejected
from fastclick.tables import Reject
from fastclick.types import JSONB


@dataclass
class _ArrowBlock(Block):
    rows: pa.RecordBatch = None

    @property
    def size(self) -> int:
        return int(self.rows.nbytes)

    def describe(self, rejects: Iterable[Reject]) -> list[Rejected]:
        return [
            each._replace(line=each.offset + 1, raw=None if each.raw is None else self._json(each.offset - self.offset))
            for each in super().describe(rejects)
        ]

    def _json(self, row: int) -> bytes:
        record = self.rows.slice(row, 1).to_struct_array()
        (text,) = _core.convert(record, Pick("", (), JSONB), self.binding.plan.spelling).columns
        return str(text[0].as_py()).encode()


def read_stream(stream: Any, binder: Binder, block_bytes: int) -> tuple[Binding, Iterator[Block]]:
    reader = pa.RecordBatchReader.from_stream(stream)
    format, batches = ArrowFormat(reader.schema), _slices(reader, block_bytes)
    first = next(batches, pa.RecordBatch.from_pylist([], reader.schema))
    binding = binder.bind(format, first, False)

    def blocks() -> Iterator[Block]:
        parser, offset = format.parser(binding.plan), 0
        for batch in chain([first], batches):
            block = _ArrowBlock.of(binding, parser.parse(batch, False), memoryview(b""), offset, 1, final=False)
            block.rows = batch
            offset += batch.num_rows
            yield block

    return binding, blocks()


def _slices(reader: pa.RecordBatchReader, block_bytes: int) -> Iterator[pa.RecordBatch]:
    try:
        for batch in reader:
            rows = max(1, batch.num_rows * block_bytes // max(batch.nbytes, 1))
            yield from (batch.slice(start, rows) for start in range(0, batch.num_rows, rows))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"the Arrow stream failed: {error}") from error
