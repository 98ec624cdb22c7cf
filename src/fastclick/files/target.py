"""One output file, from its first rows until it is complete.

Most inputs repeat no key. Sources that can be read again are first written in that hope, with only the keys' hashes
kept. Otherwise keyed rows go to a draft as they come, with notes beside it that can undo their defaults. A repeated key
then makes us read the draft again, merge those rows, and write the file anew.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from fastclick import _core
from fastclick.errors import UsageError
from fastclick.files.merging import HASH, LINE, OUTPUT, RECORD, ROW, SOURCE, merge_rows, sum_rows
from fastclick.files.spill import Hashes, Repeats, sort_tables
from fastclick.files.writers import LOSSLESS_FORMATS, Writer, held_schema, open_writer, read_back, with_schema
from fastclick.jobs.frame import Mask, valid, with_default
from fastclick.plan import Pick, Spelling
from fastclick.tables import Column, Output

Records = NDArray[np.int64]
# Takes a source's number, a line and a reason.
RejectRow = Callable[[int, int, str], None]

_PIECES_AHEAD = 12  # of about half a megabyte
_NOTED = pa.schema([(RECORD, pa.int64()), (OUTPUT, pa.int16()), (SOURCE, pa.int32()), (LINE, pa.int64())])


class KeysRepeat(Exception):
    """A file that was written in the hope that no key repeats is of no use."""


class Defaults:
    """The job's defaults, which a table would apply itself."""

    def __init__(self, columns: Sequence[Column], timezone: str) -> None:
        spelling = Spelling(timezone=timezone)
        self.values = {
            column.name: _core.convert([column.default], Pick(column.name, (), column.type), spelling).columns[0][0]
            for column in columns
            if column.default is not None
        }

    def apply(self, table: pa.Table) -> pa.Table:
        for name, default in self.values.items():
            filled = pa.chunked_array([with_default(chunk, default) for chunk in table[name].chunks], default.type)
            table = table.set_column(table.schema.get_field_index(name), name, filled)
        return table


def shared_columns(outputs: Sequence[Output]) -> list[Column]:
    """The columns of a file that these outputs all write to."""
    columns: dict[str, Column] = {}
    for output in outputs:
        if (output.mode, set(output.key)) != (outputs[0].mode, set(outputs[0].key)):
            raise UsageError(f"the outputs named {output.name} share a file, and so need the same key")
        for column in output.columns:
            first = columns.setdefault(column.name, column)
            if (first.type, first.combine) != (column.type, column.combine):
                raise UsageError(f"the outputs named {output.name} disagree on the type of {column.name}")
            columns[column.name] = replace(first, default=column.default if first.default is None else first.default)
    return list(columns.values())


class Target:
    def __init__(
        self,
        outputs: Sequence[Output],
        format: str,
        folder: Path,
        writing: Executor,
        *,
        group_bytes: int,
        timezone: str,
        exact_text: bool = False,
        stream: pa.NativeFile | None = None,
        hopeful: bool = False,
    ) -> None:
        """Works in `folder`, and leaves the file at `self.path`, unless it goes to `stream`."""
        self.outputs, self.columns = outputs, shared_columns(outputs)
        self.schema = held_schema(self.columns)
        self.path = folder / "draft"
        self.received = self.written = 0
        self.has_children = False
        self.stale: Records = np.empty(0, np.int64)  # with children: the records whose row gave way to another record's
        self._format, self._folder, self._writing, self._stream = format, folder, writing, stream
        self._group_bytes, self._exact_text = group_bytes, exact_text
        self._defaults = Defaults(self.columns, timezone)
        self._mode, self._key = outputs[0].mode, outputs[0].key
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._last_write: Future[None] | None = None
        self._files = ExitStack()
        # A row that may only update is rejected if it is alone with its key, so then every row needs a look.
        self._updates_only = any(output.on_missing == "reject" for output in outputs)
        self._hopeful = hopeful and self._mode == "merge" and stream is None and not self._updates_only
        self._draft_is_final = not self._key or self._hopeful or (format in LOSSLESS_FORMATS and stream is None)
        self._draft_format = format if self._draft_is_final else "arrow"
        self._draft = self._open(self._draft_format, stream if self._draft_is_final else None)
        if self._key:
            self._repeats = Repeats(folder / "hashes")
        if self._key and not self._hopeful:
            fields = [*_NOTED, (HASH, pa.uint64()), *((name, pa.bool_()) for name in self._defaults.values)]
            self._notes_schema = pa.schema(fields)
            sink = self._files.enter_context(pa.OSFile(str(folder / "notes"), "wb"))
            self._notes = self._files.enter_context(pa.ipc.new_file(sink, self._notes_schema))

    def _open(self, format: str, stream: pa.NativeFile | None) -> Writer:
        sink = stream or self._files.enter_context(pa.OSFile(str(self.path), "wb"))
        writer = open_writer(format, sink, self.columns, self._exact_text)
        self._files.callback(writer.close)
        return writer

    def add(self, parts: Sequence[tuple[list[pa.Array], Records, Records]], source: int) -> None:
        """Takes one block's rows: for each output its columns, and each row's record and line."""
        tables = []
        for number, (output, (arrays, records, lines)) in enumerate(zip(self.outputs, parts, strict=True)):
            own = {column.name: array for column, array in zip(output.columns, arrays, strict=True)}
            padded = [own[each.name] if each.name in own else pa.nulls(len(records), each.type) for each in self.schema]
            noted = records, np.full(len(records), number, np.int16), np.full(len(records), source, np.int32), lines
            tables.append(pa.table([*padded, *noted], [*self.schema.names, *_NOTED.names]))
        table = tables[0] if len(tables) == 1 else pa.concat_tables(tables).sort_by(RECORD)
        if not len(table):
            return
        self.received += len(table)
        self._hold(table)
        if self._held_bytes >= self._group_bytes:
            self._flush(unless_below=self._group_bytes // 2)

    def _hold(self, table: pa.Table) -> None:
        self._held.append(table)
        self._held_bytes += table.get_total_buffer_size()

    def _take_held(self) -> pa.Table:
        table, self._held, self._held_bytes = pa.concat_tables(self._held), [], 0
        return table

    def _flush(self, unless_below: int = 0) -> None:
        if self._mode == "sum":
            self._hold(sum_rows(self.outputs, self.columns, self._take_held()).rows)
        if self._held_bytes < unless_below:
            return
        table = self._take_held()
        rows = self._defaults.apply(table.select(self.schema.names))
        if self._key:
            self._note(table)
        self._write(self._draft, rows)

    def _note(self, table: pa.Table) -> None:
        hashes = np.concatenate([_core.hash_keys(batch.columns) for batch in table.select(self._key).to_batches()])
        self._repeats.add(hashes)
        if self._hopeful:
            # Where keys repeat at all, some are close together, which shows before much is wasted.
            if not np.diff(np.sort(hashes)).all():
                raise KeysRepeat
            return
        had_values = [np.concatenate([valid(chunk) for chunk in table[name].chunks]) for name in self._defaults.values]
        noted = [table[name].combine_chunks() for name in _NOTED.names]
        self._notes.write_batch(pa.record_batch([*noted, hashes, *had_values], schema=self._notes_schema))

    def _write(self, writer: Writer, rows: pa.Table) -> None:
        """Writes in another thread, one group at a time. While that has the last one, this starts to encode."""
        pieces, ready = writer.encode(rows), deque[Any]()
        for _ in range(_PIECES_AHEAD):
            if self._last_write and not self._last_write.done():
                ready.extend(islice(pieces, 1))
        self._wait()
        self.written += len(rows)

        def write() -> None:
            while ready:
                writer.write(ready.popleft())
            for piece in pieces:
                writer.write(piece)

        self._last_write = self._writing.submit(write)

    def _wait(self) -> None:
        last, self._last_write = self._last_write, None
        if last:
            last.result()

    def close(self) -> None:
        with self._files:
            self._wait()

    def finish(self, orphaned: Records, reject: RejectRow) -> None:
        """Completes the file. The rows of `orphaned` records are dropped, since their parent row gave way."""
        if self._held:
            self._flush()
        self.close()
        if not self._key:
            return
        repeated = None if self._updates_only else self._repeats.find()
        if self._draft_is_final and repeated is not None and not len(repeated) and not len(orphaned):
            return
        if self._hopeful:
            raise KeysRepeat
        draft, self.path, self.written = self.path, self._folder / "merged", 0
        writer = self._open(self._format, self._stream)
        for table in self._merged_draft(draft, repeated, orphaned, reject):
            self._write(writer, self._defaults.apply(table.select(self.schema.names)))
        self.close()

    def _merged_draft(
        self, draft: Path, repeated: Hashes | None, orphaned: Records, reject: RejectRow
    ) -> Iterator[pa.Table]:
        """Each merged row takes the place of its key's first row."""
        merged: Iterator[pa.Table] = iter(())
        if repeated is None or len(repeated):
            suspects = (table.filter(repeats) for table, repeats, _ in self._read_draft(draft, repeated, orphaned))
            by_key = sort_tables(suspects, [HASH, ROW], self._folder)
            merged = sort_tables(self._merge(by_key, reject), [ROW], self._folder)
        waiting = next(merged, None)
        for table, repeats, end in self._read_draft(draft, repeated, orphaned):
            parts = [table.filter(~repeats)]
            while waiting is not None:
                due = int(np.searchsorted(waiting[ROW].to_numpy(), end))
                parts.append(waiting[:due])
                if due < len(waiting):
                    waiting = waiting[due:]
                    break
                waiting = next(merged, None)
            if len(rows := pa.concat_tables(parts)):
                yield rows.sort_by(ROW) if len(rows) > len(parts[0]) else rows

    def _read_draft(
        self, draft: Path, repeated: Hashes | None, orphaned: Records
    ) -> Iterator[tuple[pa.Table, Mask, int]]:
        """Yields groups of rows as they were before their defaults, which of them repeat, and the next group's ROW."""
        end = 0
        for table, notes in zip(
            read_back(self._draft_format, draft), read_back("arrow", self._folder / "notes"), strict=True
        ):
            arrays = dict(zip(self.schema.names, with_schema(table, self.schema).columns, strict=True))
            arrays |= {name: pc.if_else(notes[name], arrays[name], None) for name in self._defaults.values}
            arrays |= {name: notes[name] for name in (*_NOTED.names, HASH)}
            end += len(table)
            rows = pa.table(arrays | {ROW: np.arange(end - len(table), end)})
            if len(orphaned):
                rows = rows.filter(~_among(rows[RECORD].to_numpy(), orphaned))
            yield (
                rows,
                np.ones(len(rows), np.bool_) if repeated is None else _among(rows[HASH].to_numpy(), repeated),
                end,
            )

    def _merge(self, by_key: Iterator[pa.Table], reject: RejectRow) -> Iterator[pa.Table]:
        """The last key of each table may go on in the next, so its merged row is carried over."""
        merge = sum_rows if self._mode == "sum" else merge_rows
        carried: list[pa.Table] = []
        stale = [self.stale]
        for more in by_key:
            table = pa.concat_tables([*carried, more])
            result = merge(self.outputs, self.columns, table)
            for rows, reason in (result.missing, "no earlier row has its key"), (result.repeated, "its key is taken"):
                for source, line in zip(rows[SOURCE].to_pylist(), rows[LINE].to_pylist(), strict=True):
                    reject(source, line, reason)
            self.received -= len(result.missing) + len(result.repeated)
            if self.has_children:
                stale.append(np.setdiff1d(table[RECORD].to_numpy(), result.rows[RECORD].to_numpy()))
            open_ended = result.rows[HASH].to_numpy() == table[HASH][-1].as_py()
            carried = [result.rows.filter(open_ended)]
            yield result.rows.filter(~open_ended)
        self.stale = np.unique(np.concatenate(stale))
        yield from carried


def _among(values: NDArray[Any], ordered: NDArray[Any]) -> Mask:
    if not len(ordered):
        return np.zeros(len(values), np.bool_)
    found: Mask = ordered.take(np.searchsorted(ordered, values), mode="clip") == values
    return found
