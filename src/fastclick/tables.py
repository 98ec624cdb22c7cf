"""The meeting point of jobs and their destinations: what a table is, what a job sends it, and the rows."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastclick.options import OnConflict, OnMissing
from fastclick.types import ColumnType

Combine = Literal["count", "sum", "min", "max", "list"]


@dataclass(frozen=True)
class TableColumn:
    name: str
    type: ColumnType
    not_null: bool = False
    default: str | None = None  # an SQL expression
    serial: bool = False  # or an identity


@dataclass(frozen=True)
class Table:
    """An existing table, as far as a job needs to know it. Generated columns are left out."""

    name: str  # schema-qualified and quoted as in SQL
    columns: tuple[TableColumn, ...]
    unique: tuple[tuple[str, ...], ...]  # the columns of each unique index that can serve as a key
    inferred: bool = False  # we created it from an inferred output


@dataclass(frozen=True)
class Column:
    """A column that an output fills. In its rows NULL means no value; `default` is for the destination to apply."""

    name: str
    type: ColumnType
    default: str | None = None  # the job's, as input text; never written over a stored value
    required: bool = False  # NOT NULL in a table that we create
    combine: Combine | None = None  # rows arrive ungrouped: a `count` column holds 1
    join: str | None = None  # a `list` is text with this between its items, or else an array


@dataclass(frozen=True)
class Output:
    """A job's output, bound to the input's fields and to its table if that exists."""

    name: str
    table: str  # `[schema.]name`, quoted as in SQL
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    on_conflict: OnConflict = "update"
    on_missing: OnMissing = "insert"
    newest: str | None = None
    parent: int | None = None  # the position of an earlier output, whose key starts this key
    rest: str | None = None  # the jsonb column of unused fields, which merges key by key
    time: tuple[str, ...] = ()
    zone: str = "UTC"  # where the `time` columns cut days and hours
    inferred: bool = False  # its columns were guessed from a sample

    @property
    def mode(self) -> Literal["append", "merge", "sum"]:
        if any(column.combine for column in self.columns):
            return "sum"
        return "merge" if self.key else "append"


class Rows(NamedTuple):
    """One output's rows in input order: an array per column, and each row's record."""

    columns: list[pa.Array]
    records: NDArray[np.int32]


class Reject(NamedTuple):
    """`reason` never holds input text; `excerpt` may."""

    record: int
    reason: str
    excerpt: str = ""


@dataclass
class Batch:
    """What a job made of one block. Each record has rows, or is filtered, or is rejected and has no row anywhere."""

    records: int
    rows: list[Rows]  # per output
    rejects: list[Reject] = field(default_factory=list)  # in order, one per record
    filtered: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    scrubbed: int = 0
    rescued: int = 0
