"""Once the server has refused a row, the rows that it is likely to refuse are tried apart from the others."""

import random

import pytest
from engine_logs import ndjson

from fastclick.postgres.writer import Writer

RULES = {
    "check": ('"odd % name" int check ("odd % name" <> 13)', 13),
    "foreign key": ('"odd % name" int references parent', 13),
    "not null": ('"odd % name" int not null', None),
    "default": ('"odd % name" int default 13 check ("odd % name" <> 13)', None),
}


@pytest.fixture
def careful_spans(monkeypatch, span_bytes, db):
    span_bytes(8000)
    db.execute("create table parent (id int primary key); insert into parent select generate_series(0, 9)")
    spans, write = [], Writer.write_carefully
    monkeypatch.setattr(Writer, "write_carefully", lambda *args: spans.append(1) or write(*args))
    return spans


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("rule", RULES)
def test_refused_rows_need_no_careful_span(load, write, db, rows, careful_spans, rule, keyed):
    column, bad = RULES[rule]
    db.execute(f"create table t (id int {'primary key' * keyed}, n int, {column})")
    rng = random.Random(1)
    given = [(rng.randrange(2000), n, bad if n % 50 == 49 else n % 10) for n in range(4000)]
    report = load(write("1", ndjson(*({"id": id, "n": n, "odd % name": v} for id, n, v in given))), table="t")
    table, refused = {}, []
    for id, n, value in given:
        key = id if keyed else n
        if value is None and key in table:
            value = table[key][2]
        if value in (13, None):
            refused.append(n + 1)
        else:
            table[key] = (id, n, value)
    assert rows("select line from fastclick.rejects order by 1") == refused
    assert rows("select * from t order by 1, 2") == sorted(table.values())
    assert sum(vars(report.outputs["t"]).values()) == 4000 - len(refused) and not careful_spans


@pytest.mark.parametrize(
    "column",
    ["v int check (100 / (v - 13) < 99)", "v int, twice int generated always as (2 * v) stored check (twice < 26)"],
)
def test_what_screening_cannot_tell_is_still_rejected(load, write, db, rows, careful_spans, column):
    db.execute(f"create table t (id int primary key, {column})")
    load(write("1", ndjson(*({"id": n, "v": 13 if n % 500 == 499 else 1} for n in range(2000)))), table="t")
    assert rows("select line from fastclick.rejects order by 1") == [500, 1000, 1500, 2000] and careful_spans
    assert rows("select count(*) from t") == [1996]


def test_rows_that_bear_on_each_other_stay_in_order(load, write, db, rows, careful_spans):
    """The first is a suspect, for want of a value, and is good. Tried last, it would lose its name to the second."""
    db.execute("create table t (id int primary key, name text unique, v int not null)")
    db.execute("insert into t values (1, 'old', 0)")
    load(write("1", ndjson({"id": 1, "name": "taken"}, {"id": 2, "name": "taken", "v": 2})), table="t", key="id")
    assert rows("select * from t") == [(1, "taken", 0)] and rows("select line from fastclick.rejects") == [2]
