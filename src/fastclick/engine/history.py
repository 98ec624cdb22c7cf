"""Asks the ledger about files, a group at a time."""

import json
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass

from fastclick.engine.fingerprint import digest_of
from fastclick.engine.identity import Verdict, compare_all, decide, strictest_mode
from fastclick.engine.pipeline import Pipeline
from fastclick.engine.survey import Surveyed
from fastclick.jobs import Binding
from fastclick.jobs.jobfile import load_job
from fastclick.options import Options
from fastclick.postgres import catalog, ledger, targets
from fastclick.postgres.connection import storable
from fastclick.postgres.ledger import Entry, Keys, Seen, Sighting
from fastclick.postgres.targets import Target
from fastclick.sources import Source


@dataclass
class Known:
    """A file's verdict for each of its job's tables that exists."""

    verdicts: dict[str, Verdict]
    tables: int

    @property
    def skip(self) -> bool:
        return sum(verdict.skip for verdict in self.verdicts.values()) == self.tables

    @property
    def offset(self) -> int:
        """Every table has the records that end here or before."""
        offsets = [verdict.offset for verdict in self.verdicts.values() if not verdict.skip]
        return min(offsets) if offsets and len(self.verdicts) == self.tables else 0

    @property
    def entries(self) -> list[Entry]:
        return [verdict.entry for verdict in self.verdicts.values() if verdict.entry]


class History:
    """Good for one pass over the sources."""

    def __init__(self, pipeline: Pipeline, options: Options, flush: Callable[[], None]) -> None:
        self.settings = ledger.settings_of(options.rules.set)
        self.reload = options.running.reload
        self.tables: dict[str, Target] = {}  # by each spelling of their names
        self._pipeline = pipeline
        self._flush = flush
        self._request = _request(options, pipeline.control(catalog.search_path))
        self._entries: dict[bytes | str, list[Entry]] = {}
        self._met: set[bytes | str] = set()
        self._connection = pipeline.control(lambda connection: connection)  # only to ask for its encoding

    def find_seen(self, sources: Sequence[Source]) -> dict[str, Seen]:
        """By signature, the files that need not even be read."""
        signatures = [source.signature for source in sources if source.signature]
        if self.reload or not signatures:
            return {}
        seen = self._pipeline.control(ledger.find_seen, self._request, signatures)
        if unjudged := {table for each in seen.values() for table in each.tables} - set(self.tables):
            gone = {table for table in unjudged if self._target(table) is None}
            seen = self._pipeline.control(ledger.find_seen, self._request, signatures)
            return {signature: each for signature, each in seen.items() if gone.isdisjoint(each.tables)}
        return seen

    def look_up(self, files: Sequence[Surveyed]) -> None:
        self._entries = {}
        if files:
            for entry in self._pipeline.control(ledger.find_entries, self.settings, [*map(self._keys, files)]):
                own: set[bytes | str] = {entry.head, entry.opening, entry.path}
                for key in own:
                    self._entries.setdefault(key, []).append(entry)

    def entries_of(self, file: Surveyed, targets: Collection[int]) -> list[Entry]:
        """Those that may describe a file which has been looked up."""
        found = {entry.id: entry for key in self._keys(file) for entry in self._entries.get(key, ())}
        return [entry for entry in found.values() if entry.target in targets]

    def may_know(self, file: Surveyed) -> bool:
        return file.first_digest in self._entries

    def judge(self, file: Surveyed, binding: Binding, group: Sequence[Surveyed], tick: Callable[[], None]) -> Known:
        """`group` holds this file and those after it that were looked up with it."""
        keys = self._keys(file)
        tables = {output.table for output in binding.outputs}
        again = not self._met.isdisjoint(keys)
        if again:
            # It may be a copy of a file that this run has not committed yet.
            self._flush()
        if tables - set(self.tables):
            again |= any([self._target(table) for table in sorted(tables)])
        if again:
            self.look_up(group)
        self._met.update(keys)

        present = {self.tables[table] for table in tables if table in self.tables}
        entries = self.entries_of(file, {target.id for target in present})
        likeness = compare_all(file, entries, tick)
        verdicts = {}
        for target in present:
            mode = strictest_mode(output for output in binding.outputs if self.tables.get(output.table) == target)
            own = [entry for entry in entries if entry.target == target.id]
            verdicts[target.name] = decide(file, keys.path, own, likeness, mode, binding.digest if self.reload else "")
        return Known(verdicts, len(present) + len(tables - set(self.tables)))

    def fresh_entry(self, file: Surveyed, binding: Binding) -> Entry:
        head, sequel, opening, path = self._keys(file)
        rules, encoding = binding.digest, file.encoding
        return Entry("", 0, self.settings, head, 0, opening, encoding, path, rules, sequel, reloading=self.reload)

    def sightings(self, file: Surveyed, binding: Binding, entries: Sequence[Entry]) -> list[Sighting]:
        if file.signature is None:
            return []
        place = digest_of(self._request + os.fsencode(file.source.path))
        return [
            Sighting(entry.id, place, self._request, file.signature, len(entries), entry.rules != binding.digest)
            for entry in entries
        ]

    def _keys(self, file: Surveyed) -> Keys:
        path = file.source.path
        path = path if path.isascii() else storable(self._connection, path)
        return Keys(file.first_digest, file.sequel, file.opening, path)

    def _target(self, table: str) -> Target | None:
        if table not in self.tables and (target := self._pipeline.control(targets.judge, table)):
            self.tables[table] = target
        return self.tables.get(table)


def _request(options: Options, search_path: str) -> bytes:
    """A digest of everything that, with a file's content, decides which tables it goes to and by which rules."""
    job = options.rules.job and asdict(load_job(options.rules.job).job)
    asked = [asdict(options.reading), asdict(options.rules), job, search_path]
    return digest_of(json.dumps(asked, default=str).encode())
