"""Feeds bytes to a parser in blocks, and gathers what it gives in a form that can be compared."""

import json
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fastclick import _core, formats
from fastclick.options import Reading
from fastclick.plan import Pick, Plan, Selection
from fastclick.types import parse_type

WHOLE = Plan((Selection((), rest=True),))


@dataclass
class Result:
    """Rows of malformed and ignored records are left out."""

    rows: list[list[tuple]]  # per selection
    texts: list[bytes] = field(default_factory=list)  # per record, as are the contexts
    contexts: list[bytes] = field(default_factory=list)
    malformed: dict[int, str] = field(default_factory=dict)
    ignored: list[int] = field(default_factory=list)
    faults: set[tuple] = field(default_factory=set)  # record, column, reason
    unused: set[str] = field(default_factory=set)
    scrubbed: int = 0
    rescued: int = 0
    open_tail: bool = False

    def objects(self, selection=0):
        """The last column, as JSON."""
        return [row[-1] and json.loads(row[-1]) for row in self.rows[selection]]

    def rejected(self):
        return [self.texts[record] for record in self.malformed]


def simd_levels():
    chosen = _core.simd_level()
    levels = [level for level in ("scalar", "sse2", "avx2", "neon") if _core.use_simd(level)]
    _core.use_simd(chosen)
    return levels


def pick(*paths, type="text", **options):
    return Pick(paths[0], paths, parse_type(type), **options)


def select(*picks, each=None, rest=False):
    return Selection(tuple(pick(one) if isinstance(one, str) else one for one in picks), each, rest)


def read(data, *selections, block=None, level=None, **reading):
    data = data.encode() if isinstance(data, str) else data
    format = formats.detect(data, True, Reading(**reading))
    return read_as(format, data, Plan(selections) if selections else WHOLE, block, level)


def read_as(format, data, plan, block=None, level=None):
    """Each call to the parser sees `block` new bytes, after those that it left."""
    chosen = _core.simd_level()
    _core.use_simd(level or chosen)
    try:
        parser, result = format.parser(plan), Result([[] for _ in plan.selections])
        start = end = 0
        while True:
            end += block or len(data) + 1
            # A copy of exactly the right size, so that a sanitizer sees any read outside it.
            parsed = parser.parse(np.frombuffer(data[start:end], np.uint8).copy(), end > len(data))
            gather(result, parsed, data[start:end])
            start += parsed.consumed
            if end > len(data):
                assert start == len(data), "the last block was not consumed"
                return result
    finally:
        _core.use_simd(chosen)


def gather(result, parsed, block):
    first = len(result.texts)
    bounds = [0, *np.column_stack([parsed.starts, parsed.ends]).ravel(), parsed.consumed, len(block)]
    assert bounds == sorted(bounds), "records overlap, or lie outside what was consumed"
    for record, (start, end) in enumerate(zip(parsed.starts, parsed.ends, strict=True)):
        result.texts.append(block[start:end])
        earlier = [context for since, context in parsed.contexts if since <= record]
        result.contexts.append(earlier[-1])
    result.malformed |= {first + fault.row: fault.reason for fault in parsed.malformed}
    result.ignored += (first + parsed.ignored).tolist()
    rowless = {fault.row for fault in parsed.malformed} | set(parsed.ignored.tolist())
    for rows, selected in zip(result.rows, parsed.selections, strict=True):
        records = range(len(parsed.starts)) if selected.records is None else selected.records.tolist()
        for record, *row in zip(records, *map(values_of, selected.columns), strict=True):
            if record not in rowless:
                rows.append(tuple(row))
        result.faults |= {(first + records[fault.row], fault.column, fault.reason) for fault in selected.faults}
        result.scrubbed += selected.scrubbed
        result.rescued += selected.rescued
    result.unused |= parsed.unused
    result.open_tail = parsed.open_tail


def values_of(column):
    column.validate(full=True)
    # Python's own types hold fewer years than PostgreSQL's.
    return (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column).to_pylist()


def read_every_way(data, *selections, **reading):
    """Asserts that neither the cuts nor the SIMD level matter."""
    result = read(data, *selections, **reading)
    for block in (1, 7, 64, 1000) if len(data) < 600 else (97, 4096):
        assert read(data, *selections, block=block, **reading) == result, f"in blocks of {block}"
    for level in simd_levels():
        assert read(data, *selections, level=level, **reading) == result, f"with {level}"
    return result
