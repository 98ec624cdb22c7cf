import random
import struct
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from psycopg.pq import Format
from value_helpers import converted, copy_into, indexes

from fastclick import _core
from fastclick.types import INT4, INT8, TEXT, array_of, parse_type


def test_rows_are_gathered_from_slices_over_many_chunks(db):
    rng = random.Random(1)
    rows = [(n, rng.choice([None, "x" * rng.randint(0, 80)]), rng.choice([None, True, False])) for n in range(30_000)]
    columns = [pa.array(column)[3:] for column in zip(*rows, strict=True)]
    types = [INT8, TEXT, parse_type("boolean")]
    chosen = indexes(*rng.sample(range(len(rows) - 3), 20_000))
    db.execute("create table t (n bigint, a text, b boolean, arrival serial)")
    copy_into(db, "t (n, a, b)", columns, types, chosen, [None, b"filled", None])
    expected = [(n, "filled" if a is None else a, b) for n, a, b in (rows[row + 3] for row in chosen)]
    assert db.execute("select n, a, b from t order by arrival").fetchall() == expected
    assert len(list(_core.CopyEncoder(columns, types, chosen))) > 2


def test_no_rows_is_a_whole_stream(db):
    db.execute("create table t (a text)")
    copy_into(db, "t", [pa.array(["a"])], [TEXT], indexes())
    copy_into(db, "t", [pa.array([], pa.utf8())], [TEXT])
    copy_into(db, "t", [pa.array([None], pa.utf8())], [TEXT], None, [b""])
    assert db.execute("select a from t").fetchall() == [("",)]


def test_what_is_held_as_text_can_be_sent_as_text(db):
    db.execute("create table t (a text, b text[])")
    columns = [converted(["::1"], "inet").columns[0], converted(['{"1 day"}'], "interval[]").columns[0]]
    copy_into(db, "t", columns, [TEXT, array_of(TEXT)])
    assert db.execute("select * from t").fetchall() == [("::1", ["1 day"])]


@pytest.mark.parametrize(
    ("array", "sql"),
    [
        (pa.array([1.5]), "bigint"),
        (pa.array([1]), "integer"),
        (pa.array([1]), "numeric(18,6)"),
        (pa.array([Decimal(1)]), "text"),
        (pa.array([1], pa.timestamp("ms", "UTC")), "timestamptz"),
        (pa.array([1], pa.timestamp("us")), "timestamptz"),
        (pa.array([b"\xff"]), "text"),
        (pa.array([[1]]), "integer[]"),
        (pa.array([["a"]]), "citext[]"),
    ],
)
def test_a_column_of_another_type_is_never_sent(array, sql):
    with pytest.raises(TypeError):
        _core.CopyEncoder([array], [parse_type(sql)])


def test_wrong_rows_and_lengths_are_refused():
    for row in (-1, 1):
        with pytest.raises(IndexError):
            _core.CopyEncoder([pa.array([1])], [INT8], indexes(row))
    with pytest.raises(ValueError):
        _core.CopyEncoder([pa.array([1]), pa.array([1, 2])], [INT8, INT8])
    with pytest.raises(ValueError):
        list(_core.CopyEncoder([pa.array(["x"])], [parse_type("inet")]))


@pytest.mark.parametrize(("rows", "expected"), [((2, 1, 0), b"{3,NULL,1}"), ((), b"{}")])
def test_array_parameters(db, rows, expected):
    array = _core.encode_array(pa.array([0, 1, None, 3], pa.int32())[1:], INT4, indexes(*rows))
    result = db.pgconn.exec_params(b"select $1::int4[]", [array], None, [Format.BINARY])
    assert result.get_value(0, 0) == expected


MAKERS = {
    "short text": (pa.utf8(), lambda rng: "".join(rng.choices("ab\0é", k=rng.randint(0, 4)))),
    "prefixed text": (pa.utf8(), lambda rng: f"click-2024-{rng.choice('ab')}-00000000{rng.randint(0, 900)}"),
    "bigint": (pa.int64(), lambda rng: rng.choice([rng.randint(-50, 50), 2**63 - 1, rng.getrandbits(64) - 2**63])),
    "smallint": (pa.int16(), lambda rng: rng.randint(-300, 300)),
    "float": (pa.float64(), lambda rng: rng.choice([0.0, -0.0, float("inf"), rng.randint(-9, 9) / 4])),
    "decimal": (pa.decimal128(38, 0), lambda rng: Decimal(rng.randint(-9, 9) * 10 ** rng.choice([0, 25]))),
    "boolean": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "uuid": (pa.binary(16), lambda rng: struct.pack(">QQ", rng.getrandbits(2) << 62, rng.getrandbits(6))),
    "array": (pa.list_(pa.int32()), lambda rng: [rng.randint(0, 2) for _ in range(rng.randint(0, 3))]),
}


@pytest.mark.parametrize("second", [None, "short text"])
@pytest.mark.parametrize("nulls", [0, 0.1])
@pytest.mark.parametrize("first", MAKERS)
def test_keys_are_ordered_numbered_and_hashed_as_python_would(first, nulls, second):
    rng = random.Random(first)
    makers = [MAKERS[name] for name in (first, second) if name]
    values = [[None if rng.random() < nulls else make(rng) for _ in range(2003)] for _, make in makers]
    columns = [pa.array(column, type)[3:] for column, (type, _) in zip(values, makers, strict=True)]
    keys = [
        tuple((cell is None, tuple(cell) if isinstance(cell, list) else cell) for cell in row)
        for row in list(zip(*values, strict=True))[3:]
    ]
    assert _core.sort_keys(columns).tolist() == sorted(range(len(keys)), key=keys.__getitem__)

    numbers, seen, expected = {}, Counter(), []
    for key in keys:
        expected.append((numbers.setdefault(key, len(numbers)), seen[key]))
        seen[key] += 1
    assert list(zip(*_core.number_keys(columns), strict=True)) == expected

    hashes = _core.hash_keys(columns).tolist()
    assert len(set(hashes)) == len(set(zip(hashes, keys, strict=True))) == len(numbers)
    assert _core.hash_keys([column[-1:] for column in columns]).tolist() == hashes[-1:]
    assert _core.hash_keys([column[:1] for column in columns]).tolist() == hashes[:1]


def test_hashes_of_similar_keys_spread():
    for column in (pa.array(np.arange(50_000) << 20), pa.array([f"c{n:09}" for n in range(50_000)])):
        buckets = np.bincount((_core.hash_keys([column]) & np.uint64(255)).astype(int), minlength=256)
        assert buckets.min() > 130 and buckets.max() < 260


def test_finding_hashes():
    hashes = np.array([0, 5, 7, 5, 2**64 - 1, 2**40], np.uint64)
    among = [np.array([5, 9], np.uint64), np.array([], np.uint64), np.array([2**64 - 1, 0], np.uint64)]
    assert _core.find_hashes(hashes, among).tolist() == [True, True, False, True, True, False]
    assert not _core.find_hashes(hashes, []).any()


def test_no_keys():
    columns = [pa.array([], pa.utf8())]
    results = [_core.hash_keys(columns), _core.sort_keys(columns), *_core.number_keys(columns)]
    assert [len(result) for result in results] == [0] * 4
