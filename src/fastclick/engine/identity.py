"""Decides, for one file and one table, whether to skip it, go on with it, load it anew or refuse it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from fastclick import sources
from fastclick.engine.fingerprint import OPENING, Fingerprint, Likeness, compare, last_mark
from fastclick.engine.survey import Surveyed, read_all, ticking
from fastclick.errors import FastclickError, InputError
from fastclick.plan import Plan
from fastclick.postgres.ledger import Entry
from fastclick.tables import Output

WAYS_OUT = {
    "append": "Load it with --reload --allow-duplicates, or replace its days with `fastclick rebuild`",
    "sum": "Replace its days with `fastclick rebuild`",
    "merge": "Load it with --reload",
}


class Verdict(NamedTuple):
    entry: Entry | None = None  # none for a content that the table has not seen
    skip: bool = False
    restart: bool = False  # from the first byte, though the entry has more
    sibling: int = 0  # for an entry that is new, or gets a new head

    @property
    def offset(self) -> int:
        """Records that end here or before are loaded."""
        return self.entry.done if self.entry and not self.restart else 0


def strictest_mode(outputs: Iterable[Output]) -> str:
    return max((output.mode for output in outputs), key=["merge", "append", "sum"].index)


def compare_all(file: Surveyed, entries: Sequence[Entry], tick: Callable[[], None]) -> dict[str, Likeness]:
    """Compares a file with entries, reading it in the encoding in which each was loaded."""
    found: dict[str, Likeness] = {}
    for encoding in {entry.encoding for entry in entries}:
        alike = [entry for entry in entries if entry.encoding == encoding]
        content = ticking(file.content(encoding), tick)
        try:
            head = next(content, memoryview(b""))
            found |= compare(head, chain([head], content), alike)
        except InputError:
            if encoding == file.encoding:
                raise
            found |= {entry.id: Likeness.DIFFERS_EARLY for entry in alike}
    for entry in entries:
        if found[entry.id] is Likeness.SHORTER and entry.encoding == file.encoding:
            found[entry.id] = _by_records(file, entry) or _by_original(file, entry, tick) or Likeness.SHORTER
    return found


def decide(
    file: Surveyed, path: str, entries: Sequence[Entry], likeness: dict[str, Likeness], mode: str, reload: str
) -> Verdict:
    """Raises InputError where loading could double rows and skipping could lose some.

    `entries` are one table's. Under --reload, `reload` is the digest of the rules to load by.
    """

    def best(*wanted: Likeness) -> Entry | None:
        return max((e for e in entries if likeness[e.id] in wanted), key=lambda entry: entry.done, default=None)

    related = [entry for entry in entries if entry.head == file.first_digest]
    new = Verdict(sibling=1 + max((entry.sibling for entry in related), default=-1))
    same, continued, longer = best(Likeness.SAME), best(Likeness.CONTINUES), best(Likeness.SHORTER)
    known = same or continued
    if reload and not (known and known.reloading and known.rules == reload):
        return new._replace(entry=known, restart=True) if known else new
    if same := same or best(Likeness.OLDER):
        return Verdict(same, skip=True)
    if longer and (longer in related or longer.opening == file.opening):
        raise InputError(
            f"it starts like {longer.path}, which is loaded and was longer, and whether it is an older copy cannot be"
            f" verified. If it is, leave it out. {WAYS_OUT[mode]}"
        )
    if continued:
        if continued.encoding != file.encoding:
            raise InputError(f"its start was loaded with --encoding {continued.encoding or 'unset'}: use the same")
        return new._replace(entry=continued)
    for entry in related:
        if mode != "merge" and (entry.path == path or likeness[entry.id] is Likeness.DIFFERS_LATE):
            raise InputError(f"it is an edited version of {entry.path}, which is loaded. {WAYS_OUT[mode]}")
    return new


def _by_records(file: Surveyed, entry: Entry) -> Likeness | None:
    """A small file is an older copy if its last record is one of those loaded, and is not if that is whole."""
    if not file.short or len(file.head) >= OPENING:
        return None
    parsed = file.format.parser(Plan(())).parse(file.head, True)
    if not len(parsed.ends) or parsed.ends[-1] <= last_mark(entry, len(file.head))[0]:
        return Likeness.OLDER
    return None if parsed.open_tail else Likeness.DIFFERS_EARLY


def _by_original(file: Surveyed, entry: Entry, tick: Callable[[], None]) -> Likeness | None:
    """Compares with the longer file itself, if that is still where it was loaded from."""
    ours = Fingerprint()
    for data in _without_closing(file, ticking(file.content(file.encoding), tick)):
        ours.feed(data)
    as_entry = ours.advance(Entry("ours", 0, "", b"", 0, b"", None, "", ""))
    try:
        (original,) = sources.find([entry.path])
        if not original.repeatable:
            return None
        content = ticking(read_all(original, entry.encoding), tick)
        head = next(content, memoryview(b""))
        found = compare(head, chain([head], content), [entry, as_entry])
    except FastclickError, ValueError:
        return None
    if found[entry.id] not in (Likeness.SAME, Likeness.CONTINUES):
        return None
    return Likeness.OLDER if found["ours"] is Likeness.CONTINUES else found["ours"]


def _without_closing(file: Surveyed, content: Iterator[memoryview]) -> Iterator[memoryview]:
    """The content up to the end of its last record. A document's closing bracket or tag moves when it grows."""
    parser = file.format.parser(Plan(()))
    unparsed = between = b""
    for data in chain(content, [memoryview(b"")]):
        unparsed += data
        parsed = parser.parse(unparsed, not data)
        end = int(parsed.ends[-1]) if len(parsed.ends) else 0
        if end:
            yield memoryview(between + unparsed[:end])
            between = b""
        between, unparsed = between + unparsed[end : parsed.consumed], unparsed[parsed.consumed :]
