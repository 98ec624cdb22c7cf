"""Writes tables of rows as Parquet, Arrow, CSV or NDJSON, and reads the first two back."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from fastclick import _core
from fastclick.jobs.frame import hex_digits
from fastclick.plan import Pick, Spelling
from fastclick.tables import Column
from fastclick.types import TEXT, arrow_type

LOSSLESS_FORMATS = ("parquet", "arrow")
FORMATS = (*LOSSLESS_FORMATS, "csv", "ndjson")

_ROWS_PER_WRITE = 1024  # their text stays in the cache
_ROWS_JUDGED = 4096


class Writer(Protocol):
    """`encode` is lazy and changes nothing, so any thread can take its next piece. `write` takes those in order."""

    def encode(self, table: pa.Table) -> Iterator[Any]: ...
    def write(self, piece: Any) -> None: ...
    def close(self) -> None: ...


def open_writer(format: str, sink: pa.NativeFile, columns: Sequence[Column], exact_text: bool = False) -> Writer:
    if format == "csv":
        return _Csv(sink, columns, exact_text)
    return {"parquet": _Parquet, "arrow": _Arrow, "ndjson": _Ndjson}[format](sink, columns)  # type: ignore[return-value]


def read_back(format: str, path: Path) -> Iterator[pa.Table]:
    """Yields each table that was written."""
    with pa.OSFile(str(path)) as file:
        if format == "parquet":
            reader = pq.ParquetFile(file, pre_buffer=False)
            yield from (reader.read_row_group(group) for group in range(reader.num_row_groups))
        else:
            reader = pa.ipc.open_file(file)
            yield from (pa.table(reader.get_batch(number)) for number in range(reader.num_record_batches))


def held_schema(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([(column.name, arrow_type(column.type)) for column in columns])


def shown_schema(columns: Sequence[Column]) -> pa.Schema:
    """The schema for other programs, which would not know sixteen bytes for a UUID."""
    return pa.schema(
        [(each.name, pa.uuid() if each.type.kind == "uuid" else arrow_type(each.type)) for each in columns]
    )


def with_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return table if table.schema == schema else table.cast(schema)


def as_text(array: pa.Array) -> pa.Array:
    if array.type == pa.binary():
        return pc.binary_replace_slice(hex_digits(array), 0, 0, "\\x")
    return array if array.type == pa.utf8() else _core.convert(array, Pick("", (), TEXT), Spelling()).columns[0]


class _Parquet:
    def __init__(self, sink: pa.NativeFile, columns: Sequence[Column]) -> None:
        self._sink, self._schema = sink, shown_schema(columns)
        self._writer: pa.ParquetWriter | None = None

    def encode(self, table: pa.Table) -> Iterator[pa.Table]:
        yield table

    def write(self, table: pa.Table) -> None:
        if self._writer is None:
            self._writer = self._open(table)
        self._writer.write_table(with_schema(table, self._schema), row_group_size=len(table))

    def _open(self, first: pa.Table) -> pa.ParquetWriter:
        repetitive = [name for name in first.column_names if _repeats(first[name].slice(0, _ROWS_JUDGED))]
        return pq.ParquetWriter(
            self._sink,
            self._schema,
            use_dictionary=repetitive,
            # Bounds on free text cost a fifth of the time, and seldom let a reader skip anything.
            write_statistics=[field.name for field in self._schema if field.type != pa.utf8()],
            store_decimal_as_integer=True,
        )

    def close(self) -> None:
        (self._writer or self._open(pa.table({}))).close()


def _repeats(values: pa.ChunkedArray) -> bool:
    _, occurrences = _core.number_keys([values.combine_chunks()])
    return bool(8 * np.count_nonzero(occurrences) > len(values))


class _Arrow:
    def __init__(self, sink: pa.NativeFile, columns: Sequence[Column]) -> None:
        self._schema = shown_schema(columns)
        self._writer = pa.ipc.new_file(sink, self._schema)

    def encode(self, table: pa.Table) -> Iterator[pa.Table]:
        yield with_schema(table.combine_chunks(), self._schema)

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(table)

    def close(self) -> None:
        self._writer.close()


class _Lines:
    def __init__(self, sink: pa.NativeFile, befores: list[str], styles: list[str], ending: bytes) -> None:
        self._sink, self._befores, self._styles, self._ending = sink, [*map(str.encode, befores)], styles, ending

    def encode(self, table: pa.Table) -> Iterator[memoryview]:
        for batch in table.to_batches(_ROWS_PER_WRITE):
            yield _core.text_rows([*map(self._cells, batch.columns)], self._befores, self._styles, self._ending)

    def write(self, text: memoryview) -> None:
        self._sink.write(text)

    def close(self) -> None:
        self._sink.flush()

    def _cells(self, array: pa.Array) -> pa.Array:
        return as_text(array) if pa.types.is_fixed_size_binary(array.type) else array


class _Csv(_Lines):
    """NULL is an empty cell, and an empty string a quoted one."""

    def __init__(self, sink: pa.NativeFile, columns: Sequence[Column], exact_text: bool) -> None:
        commas, text = ["," * bool(place) for place in range(len(columns))], "csv" if exact_text else "guarded"
        styles = [text if column.type.kind in ("text", "enum", "other") else "csv" for column in columns]
        super().__init__(sink, commas, styles, b"\n")
        names = [_core.convert([column.name], Pick("", (), TEXT), Spelling()).columns[0] for column in columns]
        sink.write(_core.text_rows(names, self._befores, [text] * len(columns), self._ending))

    def _cells(self, array: pa.Array) -> pa.Array:
        return as_text(array) if pa.types.is_list(array.type) or array.type == pa.binary() else super()._cells(array)


class _Ndjson(_Lines):
    def __init__(self, sink: pa.NativeFile, columns: Sequence[Column]) -> None:
        keys = [
            f"{',' if place else '{'}{json.dumps(each.name, ensure_ascii=False)}:" for place, each in enumerate(columns)
        ]
        is_json = [arrow_type(c.type) == pa.utf8() and c.type.kind in ("json", "jsonb", "numeric") for c in columns]
        super().__init__(sink, keys, ["as is" if each else "json" for each in is_json], b"}\n")
