import random
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from fastclick import _core

VALUES = {
    pa.utf8(): lambda rng: "é" * rng.randint(0, 40),
    pa.binary(): lambda rng: b"",
    pa.binary(16): lambda rng: rng.randbytes(16),
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.int16(): lambda rng: rng.randint(-999, 999),
    pa.float32(): lambda rng: rng.random(),
    pa.date32(): lambda rng: date.fromordinal(rng.randint(1, 10**6)),
    pa.timestamp("us", "UTC"): lambda rng: rng.getrandbits(50),
    pa.decimal128(30, 2): lambda rng: Decimal(rng.getrandbits(70)),
}


def packs_of(columns, rows, counts):
    data, sizes = _core.pack_rows(columns, np.array(rows, np.int32), np.array(counts, np.int64))
    assert sum(sizes) == len(data)
    return [bytes(data[end - size : end]) for size, end in zip(sizes, np.cumsum(sizes), strict=True) if size]


@pytest.mark.parametrize("nulls", [0, 0.3, 1])
def test_rows_come_back_as_they_were(nulls):
    rng = random.Random(nulls)
    columns = [
        pa.array([None if rng.random() < nulls else value(rng) for _ in range(500)], type)[3:]
        for type, value in VALUES.items()
    ]
    rows = rng.choices(range(497), k=700)
    unpacked = _core.unpack_rows(packs_of(columns, rows, [0, 1, 8, 0, 91, 600]), list(VALUES))
    for column, back in zip(columns, unpacked, strict=True):
        back.validate(full=True)
        assert back == column.take(rows)


def test_no_packs_are_no_rows():
    assert _core.unpack_rows([], list(VALUES)) == [pa.array([], type) for type in VALUES]


def test_a_pack_that_is_cut_short_is_refused():
    columns = [pa.array(["a", "bc"]), pa.array([1, 2])]
    (pack,) = packs_of(columns, [1, 0], [2])
    for size in range(len(pack)):
        with pytest.raises(ValueError, match="damaged"):
            _core.unpack_rows([pack[:size]], [column.type for column in columns])


@pytest.mark.parametrize(("rows", "counts"), [([2], [1]), ([-1], [1]), ([0], [2]), ([0], [2, -1])])
def test_rows_that_are_not_there(rows, counts):
    with pytest.raises((IndexError, ValueError)):
        packs_of([pa.array([1, 2])], rows, counts)


def test_a_filter_holds_what_was_added_and_little_else():
    hashes = _core.hash_keys([pa.array(range(20_000))])
    held = _core.HashFilter(20_000)
    held.add(hashes[:10_000])
    assert held.may_hold(hashes[:10_000]).all() and held.may_hold(hashes[10_000:]).sum() < 100
