import json

import pytest

import fastclick
from fastclick import FastclickError, UsageError

CLICK = {"id": 7, "timestamp": "2024-03-05T10:00:00Z", "affiliate_id": "a"}


@pytest.fixture
def load(dsn, write):
    names = iter(range(100))

    def load(*records, **options):
        source = write(f"{next(names)}.json", "".join(json.dumps(record) + "\n" for record in records))
        return fastclick.load(source, dsn=dsn, **{"table": "t", **options})

    return load


def rows(db):
    return db.execute("SELECT * FROM t ORDER BY 1").fetchall()


def test_a_column_takes_the_jobs_value_then_an_unused_field_then_its_default(db, load):
    db.execute(
        """CREATE TABLE t (id serial PRIMARY KEY, "ClickId" bigint UNIQUE, sub_id text, note text DEFAULT 'n')"""
    )
    report = load(CLICK | {"Sub-ID": "s", "other": 1})
    assert rows(db) == [(1, 7, "s", "n")]
    assert report.notes == ["fields with no column were left out: affiliate_id, other, timestamp"]


def test_job_columns_that_the_table_lacks_go_to_its_extra(db, load):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, timestamp timestamptz, extra jsonb)")
    load(CLICK, CLICK | {"country": "NO"})
    assert db.execute("SELECT id, extra FROM t").fetchall() == [(7, {"affiliate_id": "a", "country": "NO"})]


def test_a_serial_column_is_filled_only_when_asked(db, load):
    db.execute("CREATE TABLE t (id serial PRIMARY KEY, a text)")
    load({"id": 50, "a": "x"})
    load({"id": 60, "a": "y"}, key="id")
    load({"n": 70, "a": "z"}, map={"id": "n"})
    assert rows(db) == [(1, "x"), (60, "y"), (70, "z")]


def test_a_field_that_appears_late_fills_its_column(db, load):
    db.execute("CREATE TABLE t (a text, late int UNIQUE)")
    load(*[{"a": "x" * 100}] * 3000, {"late": 1})
    assert db.execute("SELECT count(*), sum(late) FROM t").fetchone() == (3001, 1)


def test_without_a_unique_index_clicks_append_and_a_key_gets_its_ddl(db, load):
    db.execute("CREATE TABLE t (click_id text, timestamp timestamptz)")
    assert any("appends" in note for note in load(CLICK, CLICK).notes)
    assert len(rows(db)) == 2
    with pytest.raises(UsageError, match=r'CREATE UNIQUE INDEX ON \S*t"? \("click_id"\)'):
        load(CLICK | {"id": 8}, key="click_id")


def test_several_filled_unique_indexes_need_a_choice(db, load):
    db.execute("CREATE TABLE t (a int UNIQUE, b int UNIQUE)")
    with pytest.raises(UsageError, match="--key a or --key b"):
        load({"a": 1, "b": 2})


def test_a_default_that_the_table_cannot_hold_is_dropped(db, load):
    db.execute("CREATE TYPE s AS ENUM ('a'); CREATE TABLE t (click_id text PRIMARY KEY, conversion_status s)")
    load(CLICK)
    assert rows(db) == [("7", None)]


def test_an_inferred_table_treats_later_loads_as_it_did_the_first(db, load):
    load({"Price ($)": 1, "xmin": 2})
    load({"Price ($)": "n/a", "xmin": 3})
    assert rows(db) == [(1, 2, None), (None, 3, {"price": "n/a"})]


def test_an_inferred_key_never_takes_007_for_7(db, load):
    load({"id": 7, "a": "x"}, key="id")
    assert load({"id": "007", "a": "y"}, key="id").rejected == 1
    assert rows(db) == [(7, "x", None)]


def test_a_job_that_drops_the_rest_fills_no_other_column(db, load, write):
    db.execute("CREATE TABLE t (a text, client text, extra jsonb)")
    load(
        {"a": "x", "client": "192.0.2.1", "b": 1},
        job=write("j.yaml", "outputs: [{name: u, rest: drop, columns: {a: a}}]"),
    )
    assert rows(db) == [("x", None, None)]


def test_unknown_records_need_a_table_and_an_empty_file_creates_none(db, load):
    with pytest.raises(FastclickError, match="--table"):
        load({"a": 1}, table=None)
    assert load().records == 0
    assert db.execute("SELECT to_regclass('t')").fetchone() == (None,)


def test_a_file_that_fills_no_column_is_refused(db, load):
    db.execute("CREATE TABLE t (name text)")
    with pytest.raises(FastclickError, match="--map.*title"):
        load({"title": "x"})
    assert rows(db) == []


def test_flags_that_name_no_column_are_refused(db, load):
    db.execute("CREATE TABLE t (name text)")
    for flag in ("map", "set", "type"):
        with pytest.raises(UsageError, match="nme.*'name'"):
            load({"name": "x"}, **{flag: {"nme": "text"}})
