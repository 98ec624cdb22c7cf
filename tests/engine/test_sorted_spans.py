"""Scattered keys go through a temporary file into long, sorted spans, which must never change the result."""

import errno
import os
import random
import tempfile

import pytest
from engine_logs import ndjson

from fastclick.postgres import key_filter, stretches
from fastclick.postgres.writer import Writer

COLUMNS = "id text primary key, a int, b int default 7, v int, flag boolean, extra jsonb"


@pytest.fixture
def sorted_spans(monkeypatch, span_bytes):
    """The number of each span that was tried in key order."""
    span_bytes(4000)
    monkeypatch.setattr(key_filter, "FEWEST_ROWS", 0)
    numbers, write = [], Writer.write_in_key_order
    monkeypatch.setattr(Writer, "write_in_key_order", lambda *args: numbers.append(args[2]) or write(*args))
    return numbers


def records(count, keys, seed=1):
    rng = random.Random(seed)
    return [
        {"id": f"{rng.randrange(keys):x}", "v": rng.randrange(9), "flag": rng.random() < 0.5}
        | {name: n for name in rng.sample("abxy", 2)}
        for n in range(count)
    ]


def last_values(records):
    return sorted({record["id"]: record["v"] for record in records}.items())


@pytest.mark.parametrize("keys", [700, 10**5])
@pytest.mark.parametrize(
    "options",
    [
        {"workers": 3},
        {"workers": 1, "on_conflict": "replace"},
        {"on_conflict": "skip"},
        {"newest": "v"},
        {"atomic": True},
    ],
    ids=str,
)
def test_the_result_is_that_of_ordinary_spans(load, write, db, rows, sorted_spans, monkeypatch, keys, options):
    broken = ndjson(*records(2000, keys, 2)) + b"{broken\n" + ndjson(*records(2000, keys, 3))
    files = [write("1", ndjson(*records(2000, keys))), write("2", broken)]
    results = []
    for table, size in (("ordinary", 0), ("sorted", 80_000)):
        assert not sorted_spans
        monkeypatch.setenv("FASTCLICK_SORTED_BYTES", str(size))
        db.execute(f"create table {table} ({COLUMNS})")
        reports = [load(file, table=table, **options) for file in files]
        books = [(each.failure, each.records, each.rejected, each.outputs[table].inserted) for each in reports]
        assert [sum(vars(each.outputs[table]).values()) for each in reports] == [2000, 4000]
        results.append((books, rows(f"select * from {table} order by id")))
    assert len(sorted_spans) >= 4 and results[0] == results[1]
    assert rows("select line from fastclick.rejects") == [2001, 2001]


@pytest.mark.parametrize("ids", [lambda n: f"{n:08}", lambda n: f"{n % 5}-{n:08}"], ids=["rising", "five sequences"])
def test_keys_in_sequences_are_not_sorted(load, write, db, sorted_spans, ids):
    db.execute(f"create table t ({COLUMNS})")
    assert load(write("1", ndjson(*({"id": ids(n)} for n in range(9000)))), table="t").records == 9000
    assert not sorted_spans


def test_keys_that_stop_being_scattered_do_not_pile_up(load, write, db, rows, sorted_spans, monkeypatch):
    sizes, read = [], stretches.Stretches._read
    monkeypatch.setattr(stretches.Stretches, "_read", lambda *a: sizes.append(sum(a[2]) - sum(a[1])) or read(*a))
    db.execute(f"create table t ({COLUMNS})")
    given = records(200, 10**6) + [{"id": "same", "v": n} for n in range(20_000)]
    load(write("1", ndjson(*given)), table="t")
    assert sorted_spans and max(sizes) < 15_000
    assert rows('select id, v from t order by id collate "C"') == last_values(given)


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("rule", ["not null", "check (v < 9)"])
def test_a_refused_row_is_rejected_alone(load, write, db, rows, sorted_spans, rule, atomic):
    db.execute(f"create table t (id text primary key, v int {rule}) with (autovacuum_enabled = off)")
    given = records(9000, 10**6)
    bad = {"id": "bad", "v": 9 if "check" in rule else None}
    report = load(write("1", ndjson(*given[:6000], bad, *given[6000:])), table="t", atomic=atomic)
    assert sorted_spans and (report.records, rows("select line from fastclick.rejects")) == (9001, [6001])
    assert rows('select id, v from t order by id collate "C"') == last_values(given)
    db.execute("create table packed as table t")
    assert rows("select pg_relation_size('t')::float / pg_relation_size('packed')")[0] < 1.25


def test_a_time_limit_that_sorted_spans_pass_is_kept(load, write, db, dsn, rows, sorted_spans, monkeypatch):
    def too_slow(writer, *_):
        sorted_spans.append(0)
        writer._connection.execute("set local statement_timeout = 1; select; select pg_sleep(5)")

    monkeypatch.setattr(Writer, "write_in_key_order", too_slow)
    db.execute(f"create table t ({COLUMNS})")
    given = records(5000, 10**4)
    assert load(write("1", ndjson(*given)), table="t").records == 5000 and sorted_spans
    assert rows('select id, v from t order by id collate "C"') == last_values(given)


def full_disk(*_):
    return open("/dev/full", "w+b")


def failure(*_):
    raise OSError(errno.EIO, "Input/output error")


@pytest.mark.parametrize(
    ("name", "stand_in"), [("TemporaryFile", failure), ("TemporaryFile", full_disk), ("pread", failure)]
)
def test_a_failing_temporary_file_loses_nothing(load, write, db, rows, sorted_spans, monkeypatch, name, stand_in):
    if stand_in is full_disk and not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    broken = {"tempfile": tempfile, "os": os}
    for module, real in broken.items():
        monkeypatch.setattr(stretches, module, type(module, (), {**vars(real), name: stand_in}))
    db.execute(f"create table t ({COLUMNS})")
    given = records(5000, 10**4)
    report = load(write("1", ndjson(*given)), table="t")
    assert sorted_spans and (report.failure, report.records) == ("", 5000)
    assert rows('select id, v from t order by id collate "C"') == last_values(given)
