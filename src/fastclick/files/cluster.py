"""`convert --cluster`: workers read the sources into parts, which are then taken in order as if read here."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastclick import sources
from fastclick.cluster import Cluster, Notes, Task, portable
from fastclick.errors import FastclickError, InputError
from fastclick.files.run import Reader, Run
from fastclick.jobs import Binder, Binding, group_rows, reading_options
from fastclick.options import Options, Reading
from fastclick.reading import Block, Opened, Rejected, read_source
from fastclick.sources import Source
from fastclick.tables import Rows

# Parts wait on disk for their turn, so each thread of the cluster is only this many files ahead.
FILES_AHEAD = 2
# A rollup's rows are added up on the worker until there are this many.
ROLLUP_ROWS = 100_000


@dataclass
class _Shipped(Block):
    """A block without its input, which it needs only to number the lines of rows that a merge may reject."""

    rejected: list[Rejected] = field(default_factory=list)

    def describe(self, rejects: Any) -> list[Rejected]:
        return self.rejected


class _Part(NamedTuple):
    path: Path
    notes: list[str]


@contextmanager
def spread(run: Run, options: Options, destination: str) -> Iterator[None]:
    """Has a run read through the cluster. The parts go beside the destination, where workers must be able to write."""
    shipped = portable(options, run.sources)
    folder = next(each for each in Path(destination).absolute().parents if each.is_dir())
    with ExitStack() as stack:
        parts = stack.enter_context(
            tempfile.TemporaryDirectory(prefix=".fastclick-", dir=folder, ignore_cleanup_errors=True)
        )
        cluster = stack.enter_context(closing(Cluster(options.running.cluster or "")))
        run.reader = reader = _Reader(run, cluster, shipped, Path(parts))
        stack.callback(reader.parts.close)
        yield


class _Reader(Reader):
    def __init__(self, run: Run, cluster: Cluster, options: Options, folder: Path) -> None:
        super().__init__(options)
        self._sources = run.sources
        self._bindings: dict[str, Binding | InputError] = {}
        self._notes = Notes()
        self.parts = cluster.results(self._tasks(options, folder), lambda: None, FILES_AHEAD)

    def read(self, source: Source) -> Iterator[Block]:
        """Is asked for each source in order."""
        part = next(self.parts, None)
        if isinstance(binding := self._bindings.pop(source.path), InputError):
            raise binding
        assert part
        self._notes.add(source.path, part.notes)
        with part.path.open("rb") as file:
            while file.peek(1):
                yield replace(pickle.load(file), binding=binding)
        part.path.unlink()

    def notes(self, bindings: Iterable[Binding]) -> list[str]:
        return self._notes.told()

    def _tasks(self, options: Options, folder: Path) -> Iterator[Task[_Part]]:
        """An inferred output is fixed by its first file, so each task is told which that is."""
        founders: dict[Binding, str] = {}
        for source in self._sources:
            try:
                binding = self._bindings[source.path] = _bind(source, self.binder, self.reading)
            except InputError as error:
                self._bindings[source.path] = error
                return
            yield Task(source.path, _write_part, founders.setdefault(binding, source.path), options, folder)


def _bind(source: Source, binder: Binder, reading: Reading) -> Binding:
    with closing(Opened(source, reading)) as file:
        return file.bind(binder)


def _write_part(path: str, founder: str, options: Options, folder: Path) -> _Part:
    found = sources.find([founder, path], missing_ok=True)
    if len(found) < len({founder, path}) or not folder.is_dir():
        raise FastclickError(f"a worker cannot see {path} or {folder.parent}: all need the same paths")
    binder, reading = Binder(options, None), reading_options(options)
    binding = _bind(found[0], binder, reading)
    blocks: Iterator[_Shipped] = map(_shipped, read_source(found[-1], binder, reading))
    names = [output.name for output in binding.outputs if output.mode == "sum"]
    if len(set(names)) == len(binding.outputs):
        blocks = _added_up(blocks, binding)
    # Under a name of its own, since an earlier try may still be writing.
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        for block in blocks:
            pickle.dump(block, file, pickle.HIGHEST_PROTOCOL)
    return _Part(Path(file.name), binding.notes())


def _shipped(block: Block) -> _Shipped:
    numbered = any("reject" in (output.on_conflict, output.on_missing) for output in block.binding.outputs)
    none = np.empty(0, np.int64)
    changes: dict[str, Any] = {
        "binding": None,
        "mapped_by": None,
        "batch": replace(block.batch, rejects=[]),
        "data": bytes(block.data) if numbered else b"",
        "starts": block.starts if numbered else none,
        "ends": none,
    }
    return _Shipped(**vars(block) | changes, rejected=block.describe(block.batch.rejects))


def _added_up(blocks: Iterator[_Shipped], binding: Binding) -> Iterator[_Shipped]:
    """Passes each block's rows on to the next, which adds them to its own."""
    held: _Shipped | None = None
    for block in blocks:
        if not block.batch.records:
            yield block
            continue
        batches = [block.batch]
        if held and sum(len(rows.records) for rows in held.batch.rows) < ROLLUP_ROWS:
            batches.insert(0, held.batch)
            held.batch = replace(
                held.batch, rows=[_rows([pa.nulls(0, c.type) for c in r.columns]) for r in held.batch.rows]
            )
        if held:
            yield held
        block.batch.rows = [
            _rows(group_rows(output, [batch.rows[place].columns for batch in batches]))
            for place, output in enumerate(binding.outputs)
        ]
        held = block
    if held:
        yield held


def _rows(columns: list[pa.Array]) -> Rows:
    return Rows(columns, np.zeros(len(columns[0]), np.int32))
