"""A job bound to one kind of input: the plan for its parser, and the step from what that parsed to rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from fastclick.errors import InputError
from fastclick.jobs.bound import BoundOutput, Made
from fastclick.jobs.frame import Mask, take
from fastclick.jobs.model import suggest
from fastclick.plan import Parsed, Plan, Spelling
from fastclick.tables import Batch, Reject, Rows

_NAMES_KEPT = 1000
_NAMES_SHOWN = 20


class Binding:
    def __init__(
        self,
        job: str | None,
        bound: Sequence[BoundOutput],
        spelling: Spelling,
        keep_raw: bool,
        digest: str,
        notes: Sequence[str] = (),
        expected: Mapping[tuple[int, int], str] | None = None,
        fields: Sequence[str] = (),
        names_unused: bool = False,
    ) -> None:
        """`expected` says where the user asked for a field, by the positions of its output and its pick."""
        self.job, self.keep_raw, self.digest = job, keep_raw, digest
        self.outputs = tuple(each.output for each in bound)
        self.plan = Plan(tuple(each.selection for each in bound), spelling)
        self._bound, self._notes, self._fields = bound, notes, fields
        self._unseen = dict(expected or {})
        self._names_unused = names_unused
        self._unused: set[str] = set()
        self._records = self._rescued = 0

    def apply(self, parsed: Parsed) -> Batch:
        count = len(parsed.starts)
        if not self._bound and count > len(parsed.malformed) + len(parsed.ignored):
            raise InputError("its start holds no record to choose a job by; name one with --job")
        made = self._make(parsed)
        rejects = {fault.row: Reject(fault.row, fault.reason, fault.excerpt) for fault in parsed.malformed}
        ignored = set(parsed.ignored.tolist())
        for each in made:
            for reject in each.rejects:
                if reject.record not in ignored:
                    rejects.setdefault(reject.record, reject)
        sound = np.ones(count, np.bool_)
        sound[list(rejects)] = False
        filtered = sound.copy()
        sound[parsed.ignored] = False
        rows = [_keep(each, sound if rejects or ignored else None) for each in made]
        for each_rows in rows:
            filtered[each_rows.records] = False
        batch = Batch(count, rows, sorted(rejects.values()), np.flatnonzero(filtered).astype(np.int32))
        batch.scrubbed, batch.rescued = sum(each.scrubbed for each in made), sum(each.rescued for each in made)
        self._observe(parsed, batch)
        return batch

    def _make(self, parsed: Parsed) -> list[Made]:
        every_record = np.arange(len(parsed.starts), dtype=np.int32)
        made: list[Made] = []
        with_row: dict[int | None, Mask] = {}
        for bound, selected in zip(self._bound, parsed.selections, strict=True):
            parent = bound.output.parent
            if parent is not None and parent not in with_row:
                with_row[parent] = np.zeros(len(every_record), np.bool_)
                with_row[parent][made[parent].wanted_records()] = True
            made.append(bound.make(selected, every_record, with_row.get(parent)))
        return made

    def _observe(self, parsed: Parsed, batch: Batch) -> None:
        self._records += batch.records
        self._rescued += batch.rescued
        if len(self._unused) < _NAMES_KEPT:
            self._unused |= parsed.unused
        for output, pick in list(self._unseen):
            selected, name = parsed.selections[output], self.plan.selections[output].picks[pick].name
            column = selected.columns[pick]
            if column.null_count < len(column) or any(fault.column == name for fault in selected.faults):
                self._unseen.pop((output, pick), None)

    def notes(self) -> list[str]:
        notes = list(self._notes)
        known = [*self._fields, *self._unused] if self.keep_raw else []
        for (output, pick), place in self._unseen.items() if self._records else ():
            paths = self.plan.selections[output].picks[pick].paths
            hint = suggest(paths[0], [name for name in known if name not in paths])
            notes.append(f"{place}: no record has a value for {' or '.join(map(repr, paths))}{hint}")
        if self._names_unused and self._unused and self.keep_raw:
            names = sorted(self._unused)
            more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
            notes.append(f"fields with no column were left out: {', '.join(names[:_NAMES_SHOWN])}{more}")
        if self._rescued:
            kept = any(output.rest for output in self.outputs)
            fate = "their originals are in extra" if kept else "there is no column extra to keep the originals"
            notes.append(f"{self._rescued:,} values did not fit their column's type and are NULL; {fate}")
        return list(dict.fromkeys(notes))


def _keep(made: Made, sound: Mask | None) -> Rows:
    keep = made.wanted
    if sound is not None:
        keep = sound[made.rows.records] if keep is None else keep & sound[made.rows.records]
    if keep is None or keep.all():
        return made.rows
    kept = np.flatnonzero(keep)
    return Rows([take(column, kept) for column in made.rows.columns], made.rows.records[kept])
