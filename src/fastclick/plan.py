"""What a parser is asked to extract, and what it hands back. The same for every format."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastclick.types import ColumnType


@dataclass(frozen=True)
class Spelling:
    """How the input writes numbers and times."""

    decimal: str | None = None  # unstated, the mark is a point, and a number such as 1,234 is ambiguous
    timezone: str = "UTC"  # of times with no zone, and of columns with none
    time_format: str | None = None
    zone: str | None = None  # where a date column cuts an instant into days; by default `timezone`


@dataclass(frozen=True)
class Pick:
    """One column: the first of `paths` that has a value, as `type`; NULL if none has.

    Paths are `a/b` (key, child or attribute), `a/1` (first item), `a//b` (any depth), `/a` (from the record),
    `.` (the item), `$record` (the XML element's name) and `$index` (from 1, within `each`). Names match ignoring
    case, spaces, hyphens and underscores. With several paths, an empty string is no value.
    """

    name: str
    paths: tuple[str, ...]
    type: ColumnType
    rescue: bool = False  # a bad value is NULL and no fault; the original joins the rest
    exact: bool = False  # a value that scrubbing would change is a fault
    consumes: bool = True  # false leaves the field in the rest too
    guessed: bool = False  # the type was inferred: a value that it would alter (leading zero, +, rounding) is a fault


@dataclass(frozen=True)
class Selection:
    """One row per record, or per item of the path `each`."""

    picks: tuple[Pick, ...]
    each: str | None = None
    rest: bool = False  # adds a last column: the fields that no pick uses, as a JSON object; NULL if none has a value


@dataclass(frozen=True)
class Plan:
    selections: tuple[Selection, ...]
    spelling: Spelling = Spelling()


class Fault(NamedTuple):
    """A value or a record that cannot be read. `reason` never holds input text; `excerpt` does, clipped."""

    row: int
    column: str  # the pick's name; empty for a malformed record
    reason: str
    excerpt: str


@dataclass
class Selected:
    """The rows of one selection. A faulty value is NULL here, and it is for the rules to drop its row."""

    columns: list[pa.Array]
    records: NDArray[np.int32] | None  # each row's record; None without `each`, where row i is record i
    faults: list[Fault]
    scrubbed: int  # values that scrubbing changed
    rescued: int


@dataclass
class Parsed:
    """The whole records at the start of a block. Malformed and ignored ones count, and have rows of no meaning."""

    consumed: int  # bytes that the next call must not see again
    starts: NDArray[np.int64]  # per record, within the block
    ends: NDArray[np.int64]  # without the line's terminator
    selections: list[Selected]
    malformed: list[Fault]  # `row` is the record
    ignored: NDArray[np.int32]  # records that the format marks as something else; they count as filtered
    open_tail: bool  # only the end of the input ended the last record: more bytes could have made it longer
    unused: set[str]  # names of the top-level fields that no selection took (a bounded number)
    contexts: list[tuple[int, bytes]]  # from this record on, the bytes to put before a record to parse it alone


class Parser(Protocol):
    """Reads one source from its first byte, block after block, keeping what it must know of earlier blocks."""

    def parse(self, block: memoryview | bytes, final: bool) -> Parsed:
        """Unless `final`, leaves an unfinished last record unconsumed. The result never depends on the cuts.

        Raises InputError where no later record can be trusted.
        """
