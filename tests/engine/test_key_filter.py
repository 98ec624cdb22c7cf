"""Large loads learn the stored keys beforehand, which must never change their result."""

import random
import uuid

import pytest
from engine_logs import ndjson

from fastclick.postgres import direct, key_filter
from fastclick.report import OutputCounts

KEYS = {
    "text": lambda n: f"é{n}",
    "bigint": lambda n: n,
    "uuid": lambda n: str(uuid.UUID(int=n)),
    "numeric(12,2)": lambda n: n / 4,
    "timestamptz": lambda n: 1_700_000_000 + n,
    "inet": lambda n: f"10.0.{n >> 8}.{n & 255}",
}


@pytest.fixture
def asked(monkeypatch, span_bytes):
    """How many keys each probe asks about."""
    span_bytes(5000)
    monkeypatch.setattr(key_filter, "FEWEST_ROWS", 0)
    monkeypatch.setattr(key_filter, "TABLE_TO_LOAD", 100)
    monkeypatch.setattr(key_filter, "PAGES_PER_READ", 1)
    counts, find = [], direct.DirectCopy._find_stored
    monkeypatch.setattr(direct.DirectCopy, "_find_stored", lambda *args: counts.append(len(args[-1])) or find(*args))
    return counts


def records(numbers, key, v):
    return ndjson(*({"id": key(n), "part": n % 3, "v": v} for n in numbers))


@pytest.mark.parametrize("type", KEYS)
def test_most_keys_need_no_probe(load, write, db, rows, asked, type):
    db.execute(f"create table t (id {type}, part int, v int, primary key (part, id))")
    numbers = random.Random(1).sample(range(10_000), 5000)
    load(write("1", records(numbers[:1000], KEYS[type], 1)), table="t")
    later = numbers[950:]
    random.Random(2).shuffle(later)
    asked.clear()
    report = load(write("2", records(later, KEYS[type], 2)), table="t")
    assert report.outputs["t"] == OutputCounts(inserted=4000, updated=50) and sum(asked) < 1000
    assert rows("select v, count(*) from t group by 1 order by 1") == [(1, 950), (2, 4050)]


@pytest.mark.parametrize("sorted_bytes", [0, 1 << 20])
@pytest.mark.parametrize("on_conflict", ["skip", "update", "replace", "reject"])
def test_new_keys_that_the_filter_wrongly_suspects_are_stored(
    load, write, db, rows, asked, monkeypatch, on_conflict, sorted_bytes
):
    monkeypatch.setattr(key_filter, "FILTER_BYTES", 4096)
    monkeypatch.setenv("FASTCLICK_SORTED_BYTES", str(sorted_bytes))
    db.execute("create table t (id bigint primary key, part int, v int)")
    numbers = random.Random(1).sample(range(10_000), 5000)
    report = load(write("1", records(numbers, int, 1)), table="t", on_conflict=on_conflict)
    assert (report.outputs["t"], rows("select count(*) from t")) == (OutputCounts(inserted=5000), [5000])


def test_keys_that_a_rival_stores_meanwhile_are_merged(load, write, db, rows, asked):
    db.execute("create table t (id bigint primary key, part int, v int)")
    numbers = random.Random(1).sample(range(10_000), 3000)

    def rival(progress):
        if progress.records:
            db.execute("insert into t values (%s, 0, 0) on conflict do nothing", [numbers[-1]])

    report = load(write("1", records(numbers, int, 1)), table="t", progress=rival)
    assert (report.rejected, rows("select count(*), min(v) from t")) == (0, [(3000, 1)])


@pytest.mark.parametrize("on_conflict", ["skip", "update", "reject"])
@pytest.mark.parametrize("every", [100, 3])
@pytest.mark.parametrize("key", ["id", "id, part"])
def test_increasing_keys_need_no_probe_though_old_ones_are_mixed_in(
    load, write, db, rows, asked, monkeypatch, span_bytes, key, every, on_conflict
):
    monkeypatch.setattr(key_filter, "TABLE_TO_LOAD", 0)
    span_bytes(50_000)
    db.execute(f"create table t (id bigint, part int, v int, primary key ({key}))")
    load(write("1", records(range(6000), int, 1)), table="t")
    old = 6000 // every
    report = load(
        write("2", records([n + 6000 * bool(n % every) for n in range(6000)], int, 2)),
        table="t",
        on_conflict=on_conflict,
    )
    expected = OutputCounts(
        6000 - old, updated=old * (on_conflict == "update"), unchanged=old * (on_conflict == "skip")
    )
    assert (report.outputs["t"], report.rejected) == (expected, old * (on_conflict == "reject"))
    assert rows("select count(*), sum(v) from t") == [(12_000 - old, 18_000 - 2 * old + expected.updated)]
    assert sum(asked) <= 1.2 * old
