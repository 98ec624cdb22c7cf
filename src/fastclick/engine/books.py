"""Keeps a run's report true to what the server has committed."""

from collections import deque
from dataclasses import dataclass

from fastclick.report import FileReport, OutputCounts, Report

_FIRST_REJECT = "`fastclick rejects` lists the rejected records; the first is "


@dataclass
class Tally:
    """What one span did."""

    files: list[tuple[FileReport, int, int]]  # with records and rejects
    finished: list[FileReport]
    filtered: int
    scrubbed: int
    outputs: dict[str, OutputCounts]
    first_reject: str


class Books:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.finished: set[int] = set()  # the ids of the reports of files whose last piece is in
        self.spans = 0
        self._revocable: deque[Tally] = deque()

    def enter(self, tally: Tally) -> None:
        if tally.first_reject and not any(note.startswith(_FIRST_REJECT) for note in self.report.notes):
            self.report.notes.append(_FIRST_REJECT + tally.first_reject)
        self.spans += 1
        self._revocable.append(tally)
        self._post(tally, 1)

    @property
    def revocable(self) -> int:
        return len(self._revocable)

    def revoke_after(self, spans: int) -> None:
        """Takes out the spans that a crash or a rollback undid."""
        while self.spans > spans and self._revocable:
            self.spans -= 1
            self._post(self._revocable.pop(), -1)
        self.spans = min(self.spans, spans)

    def confirm(self) -> None:
        """Everything entered is on disk."""
        self._revocable.clear()

    def _post(self, tally: Tally, sign: int) -> None:
        report = self.report
        for file, records, rejected in tally.files:
            for book in (file, report):
                book.records += sign * records
                book.rejected += sign * rejected
        (self.finished.update if sign > 0 else self.finished.difference_update)(map(id, tally.finished))
        report.filtered += sign * tally.filtered
        report.scrubbed += sign * tally.scrubbed
        for name, counts in tally.outputs.items():
            signed = OutputCounts(*(sign * count for count in vars(counts).values()))
            report.outputs.setdefault(name, OutputCounts()).add(signed)
