"""Writes tables of rows as Parquet, Arrow, CSV or NDJSON, and reads the first two back."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from fastclick import _core
from fastclick.formats.arrow import json_member
from fastclick.jobs.frame import hex_digits
from fastclick.plan import Pick, Spelling
from fastclick.tables import Column
from fastclick.types import TEXT, arrow_type

LOSSLESS_FORMATS = ("parquet", "arrow")
FORMATS = (*LOSSLESS_FORMATS, "csv", "ndjson")

_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")
# What a spreadsheet would run as a formula. A plain negative number is not one.
_FORMULA = r"^([\t\r\n]|\s*[=+@-])"
_NEGATIVE_NUMBER = r"^-[0-9]+([.,][0-9]+)?$"
_ROWS_JUDGED = 4096


class Writer(Protocol):
    def write(self, table: pa.Table) -> None: ...
    def close(self) -> None: ...


def open_writer(format: str, sink: pa.NativeFile, columns: Sequence[Column], exact_text: bool = False) -> Writer:
    if format == "csv":
        return _Csv(sink, columns, exact_text)
    return {"parquet": _Parquet, "arrow": _Arrow, "ndjson": _Ndjson}[format](sink, columns)  # type: ignore[return-value]


def read_back(format: str, path: Path) -> Iterator[pa.Table]:
    """Yields what each call of `write` wrote."""
    with pa.OSFile(str(path)) as file:
        if format == "parquet":
            import pyarrow.parquet as pq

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


def as_text(array: pa.Array, name: str = "") -> pa.Array:
    if array.type == pa.binary():
        import pyarrow.compute as pc

        return pc.binary_replace_slice(hex_digits(array), 0, 0, "\\x")
    return array if array.type == pa.utf8() else _core.convert(array, Pick(name, (), TEXT), Spelling()).columns[0]


class _Parquet:
    def __init__(self, sink: pa.NativeFile, columns: Sequence[Column]) -> None:
        self._sink, self._schema = sink, shown_schema(columns)
        self._writer: pa.ParquetWriter | None = None

    def write(self, table: pa.Table) -> None:
        if self._writer is None:
            self._writer = self._open(table)
        self._writer.write_table(with_schema(table, self._schema), row_group_size=len(table))

    def _open(self, first: pa.Table) -> "pa.ParquetWriter":
        import pyarrow.parquet as pq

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

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(with_schema(table.combine_chunks(), self._schema))

    def close(self) -> None:
        self._writer.close()


class _Csv:
    """NULL is an empty cell, and an empty string a quoted one."""

    def __init__(self, sink: pa.NativeFile, columns: Sequence[Column], exact_text: bool) -> None:
        self._sink, self._columns, self._exact_text = sink, columns, exact_text
        self._names = self._harmless(pa.array([column.name for column in columns], pa.utf8())).to_pylist()
        if columns:
            self._write([pa.nulls(0, pa.utf8())] * len(columns), header=True)

    def write(self, table: pa.Table) -> None:
        for batch in table.to_batches():
            self._write([self._cells(*pair) for pair in zip(self._columns, batch.columns, strict=True)], header=False)

    def _write(self, arrays: list[pa.Array], header: bool) -> None:
        from pyarrow import csv

        csv.write_csv(pa.table(arrays, self._names), self._sink, csv.WriteOptions(include_header=header))

    def _cells(self, column: Column, array: pa.Array) -> pa.Array:
        if column.type.kind in (*_NUMBERS, "bool") and not pa.types.is_decimal(array.type):
            return array
        text = as_text(array, column.name)
        return self._harmless(text) if column.type.kind in ("text", "enum", "other") else text

    def _harmless(self, text: pa.Array) -> pa.Array:
        import pyarrow.compute as pc

        if self._exact_text or not pc.any(formulas := pc.match_substring_regex(text, _FORMULA)).as_py():
            return text
        formulas = pc.and_not(formulas, pc.match_substring_regex(text, _NEGATIVE_NUMBER))
        return pc.if_else(formulas, pc.binary_replace_slice(text, 0, 0, "'"), text)

    def close(self) -> None:
        self._sink.flush()


class _Ndjson:
    def __init__(self, sink: pa.NativeFile, columns: Sequence[Column]) -> None:
        self._sink, self._columns = sink, columns

    def write(self, table: pa.Table) -> None:
        import pyarrow.compute as pc

        for batch in filter(len, table.to_batches()):
            members = [self._member(*pair) for pair in zip(self._columns, batch.columns, strict=True)]
            lines = pc.binary_replace_slice(pc.binary_join_element_wise(*members, "}\n", ""), 0, 1, "{")
            _, offsets, text = lines.buffers()
            self._sink.write(text[: int(np.frombuffer(offsets, np.int32)[len(lines)])])

    def _member(self, column: Column, array: pa.Array) -> pa.Array:
        import pyarrow.compute as pc

        if array.type != pa.utf8() or column.type.kind not in ("json", "jsonb", "numeric"):
            return json_member(column.name, as_text(array) if column.type.kind == "uuid" else array).columns[0]
        # These are JSON already, in which a line break can only be white space.
        one_line = pc.replace_substring(pc.replace_substring(array, "\n", " "), "\r", " ")
        return pc.binary_replace_slice(one_line.fill_null("null"), 0, 0, f",{json.dumps(column.name)}:")

    def close(self) -> None:
        self._sink.flush()
