"""Work over a whole input that must not hold it in memory."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import duckdb

from fastclick.errors import FastclickError
from fastclick.jobs import sql

Hashes = NDArray[np.uint64]

HASHES_HELD = 1 << 19
SORTED_IN_MEMORY = 24 << 20  # bytes
_SORTED_ROWS = 16384
_RANGES = 4096


class Repeats:
    """Finds the hashes that are added more than once, from sorted runs of them on disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._held: list[Hashes] = []
        self._runs: list[NDArray[np.int64]] = []  # where in the file each range of a run starts
        self._written = self._count = 0

    def add(self, hashes: Hashes) -> None:
        self._held.append(hashes)
        self._count += len(hashes)
        if self._count - self._written >= HASHES_HELD:
            self._write_run()

    def _write_run(self) -> None:
        run = np.concatenate(self._held)
        run.sort()
        starts = np.searchsorted(run, np.arange(_RANGES, dtype=np.uint64) * np.uint64((1 << 64) // _RANGES))
        self._runs.append(np.append(starts, len(run)) + self._written)
        with self._path.open("ab") as file:
            run.tofile(file)
        self._held, self._written = [], self._count

    def find(self) -> Hashes | None:
        """The repeated hashes, sorted; None if there are too many to hold."""
        if self._held:
            self._write_run()
        found = np.empty(0, np.uint64)
        step = max(1, _RANGES // max(1, len(self._runs)))
        for low in range(0, _RANGES if self._runs else 0, step):
            spans = [(run[low], run[min(low + step, _RANGES)]) for run in self._runs]
            if sum(end - start for start, end in spans) > 4 * HASHES_HELD or len(found) > HASHES_HELD:
                return None
            parts = [np.fromfile(self._path, np.uint64, end - start, offset=8 * start) for start, end in spans]
            hashes = np.concatenate(parts)
            hashes.sort()
            found = np.concatenate([found, np.unique(hashes[1:][hashes[1:] == hashes[:-1]])])
        return found


def sort_tables(tables: Iterable[pa.Table], names: list[str], folder: Path) -> Iterator[pa.Table]:
    """All the rows, in order of the named columns. More than fit in memory go through DuckDB, which spills."""
    held, size = [], 0
    remaining = filter(len, tables)
    for table in remaining:
        held.append(table)
        size += table.nbytes
        if size > SORTED_IN_MEMORY:
            break
    else:
        if held:
            yield pa.concat_tables(held).sort_by([(name, "ascending") for name in names])
        return
    with tempfile.TemporaryDirectory(dir=folder) as own:
        # DuckDB reads from a file, so that no step of ours runs inside one of its threads.
        unsorted, schema = Path(own, "unsorted"), held[0].schema
        with pa.OSFile(str(unsorted), "wb") as sink, pa.ipc.new_stream(sink, _numbered(schema)) as writer:
            for table in itertools.chain((held.pop() for _ in range(len(held))), remaining):
                writer.write_table(table.rename_columns(_numbered(schema).names), _SORTED_ROWS)
        yield from _sort_file(unsorted, schema, names)


def _numbered(schema: pa.Schema) -> pa.Schema:
    """DuckDB takes names that differ only in case for the same."""
    return pa.schema([field.with_name(f"c{position}") for position, field in enumerate(schema)])


def _sort_file(path: Path, schema: pa.Schema, names: list[str]) -> Iterator[pa.Table]:
    order = ", ".join(f"c{schema.get_field_index(name)}" for name in names)
    try:
        with sql.connect(str(path.with_name("spill"))) as connection, pa.OSFile(str(path)) as file:
            rows = connection.from_arrow(pa.ipc.open_stream(file).__arrow_c_stream__())
            for batch in rows.order(order).to_arrow_reader(_SORTED_ROWS):
                yield pa.table(batch).rename_columns(schema.names).cast(schema)
    except duckdb.Error as error:
        raise FastclickError(f"sorting rows on disk failed: {str(error).splitlines()[0]}") from None
