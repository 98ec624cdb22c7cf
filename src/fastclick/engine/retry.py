"""Loads stored rejects again. A reject leaves the ledger in the transaction that stores its rows, or its new reason."""

import json
from dataclasses import replace
from functools import lru_cache, partial

from fastclick import _core, formats, jobs
from fastclick.engine.pieces import piece_of, retry_options, with_starts
from fastclick.engine.pipeline import Rewind
from fastclick.engine.run import Run
from fastclick.engine.spans import Origin
from fastclick.errors import DatabaseError, InputError
from fastclick.jobs import Binder
from fastclick.options import Options
from fastclick.postgres import catalog, ledger
from fastclick.postgres.views import LedgerView, Row, Scope
from fastclick.reading import Block
from fastclick.report import FileReport

# A piece of one record weighs more than its bytes, which would otherwise let a span hold very many.
PIECE_BYTES = 4096


class Retry:
    def __init__(self, run: Run, overwrite: bool) -> None:
        self._run = run
        self._overwrite = overwrite
        self._binders: dict[str, tuple[Options, Binder]] = {}
        self._files: dict[str, FileReport] = {}
        self._twins = lru_cache(partial(run.pipeline.control, ledger.find_twins))
        self._knowing = lru_cache(partial(run.pipeline.control, ledger.tables_knowing))

    def all_in(self, scope: Scope) -> None:
        run, unreadable = self._run, 0
        run.pipeline.can_rewind = False  # so rollups keep their records apart, for the server to refuse one by one
        try:
            for reject in LedgerView(run.control.connection, scope).rejects():
                unreadable += not self._one(reject)
            run.feeder.submit(last=True)
            run.pipeline.make_durable()
        except Rewind:
            raise DatabaseError("the rejects or their table changed during the retry; run the command again") from None
        run.report.records += unreadable
        run.report.rejected += unreadable
        if unreadable:
            run.report.notes.append(
                f"{unreadable:,} rejects stay as they are: their text was not kept, or is no record"
            )

    def _one(self, reject: Row) -> bool:
        if reject["raw"] is None:
            return False
        starts = reject["options"].pop(ledger.STARTS, {})
        options, binder = self._binder(reject["options"])
        context = reject["context"]
        data = memoryview(context + reject["raw"] + (b"" if reject["open_tail"] else b"\n"))
        try:
            format = formats.detect(data, True, jobs.reading_options(options))
            binding = binder.bind(format, data, True)
            parsed = format.parser(binding.plan).parse(data, True)
        except InputError:
            return False
        # A document's context is never closed, which shows as one more record, cut off and empty.
        count = int((parsed.starts < len(context) + len(reject["raw"])).sum())
        if not count or not binding.outputs:
            return False
        offset, line = reject["byte_offset"] - len(context), reject["line"] - _core.count_lines(context)
        block = Block.of(binding, parsed, data, offset, line, final=True)
        block.batch = replace(block.batch, records=count, rejects=[r for r in block.batch.rejects if r.record < count])

        path, entry = reject["path"], reject["file"] and str(reject["file"])
        if path not in self._files:
            self._files[path] = FileReport(path)
            self._run.report.files.append(self._files[path])
        origin = Origin(
            self._files[path],
            path,
            with_starts(retry_options(format.reading, options.rules, binding), starts),
            reject["target"],
            entry,
            {reject["target"]: entry},
        )
        sink = self._run.feeder.sink(binding, late=not self._overwrite)
        end = reject["byte_offset"] + len(reject["raw"])
        served = self._served_apart(entry, end, starts) if len(sink.targets) > 1 else set()
        if entry and len(sink.targets) > 1:
            # A table that has yet to load the file will get the record then.
            served |= sink.targets.keys() - self._knowing(entry)
        skips = [each.output.mode != "merge" and each.relation.name in served for each in sink.destinations]
        piece = piece_of(origin, block, [count * skip for skip in skips])
        piece.size, piece.retried = piece.size + PIECE_BYTES, [reject["id"]]
        self._run.feeder.add(sink, piece)
        return True

    def _served_apart(self, entry: str | None, end: int, starts: dict[str, int]) -> set[str]:
        """The tables that had a record from another reading of its file, as after one of them was added or emptied."""
        twins = self._twins(entry) if starts else []
        return {table for table, id, done in twins if end <= starts.get(id, done)}

    def _binder(self, stored: dict[str, object]) -> tuple[Options, Binder]:
        """The options that the record was rejected under, and over them those given now."""
        key = json.dumps(stored)
        if key not in self._binders:
            now = self._run.options
            given = {name: value for name, value in (vars(now.reading) | vars(now.rules)).items() if value}
            for name in ("map", "type", "set"):
                given[name] = {**stored.get(name, {}), **given.get(name, {})}  # type: ignore[dict-item]
            # --table picks the rejects; they go where they were going.
            options = Options.of(**{**stored, **given, "table": stored.get("table")})
            self._binders[key] = options, Binder(options, partial(self._run.pipeline.control, catalog.find_table))
        return self._binders[key]
