"""What records do to stored rows."""

import pytest
from engine_logs import click, clicks, ndjson

import fastclick
from fastclick.report import OutputCounts

TABLE = "create table t (id int primary key, a text, b text default 'none', v int, extra jsonb)"


def test_updates_go_column_by_column_and_extra_key_by_key(load, write, db, rows):
    db.execute(TABLE)
    load(write("1", ndjson({"id": 1, "a": "x", "b": "y", "p": 1, "q": 1}, {"id": 2, "a": "x"})), table="t")
    report = load(write("2", ndjson({"id": 1, "a": None, "b": "z", "q": 2}, {"id": 2, "a": "x"}, {"id": 3})), table="t")
    assert rows("select id, a, b, extra from t order by 1") == [
        (1, "x", "z", {"p": 1, "q": 2}),
        (2, "x", "none", None),
        (3, None, "none", None),
    ]
    assert report.outputs["t"] == OutputCounts(inserted=1, updated=1, unchanged=1)


def test_unchanged_rows_are_not_rewritten(load, write, db, rows):
    db.execute("create table t (id int primary key, j json, n numeric, f float8, c char(4), p point, r int[])")
    record = {"id": 1, "j": {"a": 1}, "n": 1.5, "f": 0.1, "c": "ab", "p": "(1,2)", "r": [1, 2]}
    load(write("1", ndjson(record)), table="t")
    before = rows("select xmin::text, ctid::text from t")
    assert load(write("2", ndjson({"id": 1}, record)), table="t").outputs["t"] == OutputCounts(unchanged=2)
    assert rows("select xmin::text, ctid::text from t") == before


@pytest.mark.parametrize(
    ("mode", "expected", "rejected"),
    [("update", (1, "x", "new"), 0), ("replace", (1, None, "new"), 0), ("skip", (1, "x", "old"), 0),
     ("reject", (1, "x", "old"), 1)],
)  # fmt: skip
def test_on_conflict(load, write, db, rows, mode, expected, rejected):
    db.execute(TABLE + "; insert into t values (1, 'x', 'old')")
    report = load(write("1", ndjson({"id": 1, "b": "new"}, {"id": 2})), table="t", on_conflict=mode)
    assert rows("select id, a, b from t order by 1") == [expected, (2, None, "none")]
    assert report.rejected == rejected


def test_replace_keeps_what_the_table_stamped(load, write, db, rows):
    db.execute("create table t (id int primary key, a text, made timestamptz default clock_timestamp())")
    load(write("1", ndjson({"id": 1, "a": "x"})), table="t")
    made = rows("select made from t")
    load(write("2", ndjson({"id": 1})), table="t", on_conflict="replace")
    assert rows("select a, made from t") == [(None, *made)]


def test_newest_ignores_older_records(load, write, db, rows):
    db.execute(TABLE)
    records = [{"id": 1, "v": v, "a": a} for v, a in [(5, "five"), (3, "three"), (5, "again"), (4, "four")]]
    report = load(write("1", ndjson(*records)), table="t", newest="v")
    assert rows("select v, a from t") == [(5, "again")]
    assert report.outputs["t"] == OutputCounts(inserted=1, updated=1, superseded=2)


def test_postbacks_only_update(load, write, rows):
    load(write("1", clicks([1, 2], country="US")))
    postbacks = ndjson({"id": "1", "conversion_value": 9.5}, {"id": "404", "conversion_value": 1})
    report = load(write("2", postbacks), job="clicks", on_missing="reject")
    assert rows("select conversion_value::float, country from affiliate_clicks order by click_id") == [
        (9.5, "US"),
        (0, "US"),
    ]
    assert (report.rejected, rows("select line, reason from fastclick.rejects")) == (
        1,
        [(2, "no stored row has this key")],
    )


def test_partial_updates_need_no_required_column_and_burn_no_serial(load, write, db, rows):
    db.execute("create table t (n serial, id int primary key, a text not null, b text)")
    load(write("1", ndjson({"id": 9, "a": "x"}, {"id": 1, "a": "x"})), table="t")
    load(write("2", ndjson({"id": 1, "b": "y"}, {"id": 5, "a": "x"})), table="t")
    assert rows("select n, id, b from t order by n") == [(1, 9, None), (2, 1, "y"), (3, 5, None)]


def test_a_much_repeated_key_leaves_few_row_versions(load, write, db, rows):
    db.execute(TABLE)
    load(write("1", ndjson(*({"id": 1, "v": n, f"k{n % 3}": n} for n in range(20_000)))), table="t")
    assert rows("select v, extra from t") == [(19_999, {"k0": 19_998, "k1": 19_999, "k2": 19_997})]
    assert rows("select pg_relation_size('t')") == [8192]


def test_the_tables_default_wins_over_the_jobs(load, write, db, rows):
    db.execute("create table t (click_id text primary key, conversion_status text default 'new', conversion_value int)")
    load(write("1", click(1) + click(2, conversion_status="paid")), table="t")
    assert rows("select conversion_status, conversion_value from t order by click_id") == [("new", 0), ("paid", 0)]


def test_defaults_that_vary_come_from_the_server(load, write, db, rows):
    db.execute("create table t (id int primary key, token uuid default gen_random_uuid())")
    given = "00000000-0000-0000-0000-000000000001"
    load(write("1", ndjson({"id": 1, "token": given}, {"id": 2}, {"id": 3})), table="t")
    assert rows("select count(distinct token), min(token::text) from t") == [(3, given)]


def test_types_that_travel_as_text_are_never_truncated(load, write, db, rows):
    db.execute("create table t (id int primary key, i interval, b bit(3), m macaddr[])")
    records = ndjson({"id": 1, "i": "1 day", "b": "101", "m": ["08:00:2b:01:02:03"]}, {"id": 2, "b": "1011"})
    assert load(write("1", records), table="t").rejected == 1
    assert rows("select i::text, b::text, m::text from t") == [("1 day", "101", "{08:00:2b:01:02:03}")]


@pytest.mark.parametrize("column", ["id text collate caseless", "id numeric"])
def test_keys_that_only_the_server_knows_to_be_equal(load, write, db, rows, column):
    db.execute("create collation caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    db.execute(f"create table t ({column} primary key, v int)")
    spellings = ["a", "A", "b", "a", "A"] if "text" in column else ["1.0", "1.00", "2", "1.0", "1"]
    load(write("1", ndjson(*({"id": id, "v": v} for v, id in enumerate(spellings)))), table="t")
    assert rows("select v from t order by id") == [4, 2]


def test_a_collation_that_orders_keys_otherwise(load, write, db, rows):
    db.execute("""create table t (id text collate "und-x-icu" primary key, v int); insert into t values ('a', 0)""")
    report = load(write("1", ndjson({"id": "Z", "v": 1}, {"id": "a", "v": 2})), table="t")
    assert (report.rejected, rows("select id, v from t order by v")) == (0, [("Z", 1), ("a", 2)])


def test_a_key_without_an_index_gets_the_ddl(load, write, db):
    db.execute("create table t (id int, a text)")
    with pytest.raises(fastclick.UsageError, match="CREATE UNIQUE INDEX"):
        load(write("1", ndjson({"id": 1})), table="t", key="id")


def test_odd_names_stay_names(load, write, db, rows):
    table = '"My Schema"."it\'s 100% $$; --"'
    db.execute(
        f'create schema "My Schema"; create table {table} (r int primary key, "lo %s\'$$" text, a int check (a > 0))'
    )
    records = ndjson({"r": 1, "x": "p", "a": 1}, {"r": 1, "x": "q"}, {"r": 2, "a": 0})
    report = load(write("it's 100%.json", records), table=table, map={"lo %s'$$": "x"})
    assert (report.error, report.rejected, rows(f"select * from {table}")) == ("", 1, [(1, "q", 1)])


def test_files_load_in_rotation_order(load, write, rows, tmp_path):
    for name, country in [("c.log", "D"), ("c.log.1", "C"), ("c.log.2", "B"), ("c.log.10", "A")]:
        write(f"logs/{name}", click(name) + click(1, country=country) + click(2, **{f"seen_{country}": 1}))
    load(tmp_path / "logs")
    assert rows("select country from affiliate_clicks where click_id = '1'") == ["D"]


FAMILY = """
outputs:
- {name: orders, key: id, on_conflict: %s, columns: {id: {type: int}, note: note}}
- name: items
  parent: orders
  each: items
  key: [order_id, sku]
  columns: {order_id: /id, sku: sku, n: {type: int}}
"""


@pytest.mark.parametrize("size", [64, 1 << 20])
def test_a_parent_keeps_only_its_latest_children(load, write, rows, span_bytes, size):
    span_bytes(size)
    job = write("job.yaml", FAMILY % "update")
    a, b, c = ({"sku": sku, "n": 1} for sku in "abc")
    first = ndjson(
        {"id": 1, "items": [a, b]}, {"id": 2, "items": [a]}, {"id": 3, "items": [a, b]}, {"id": 3, "items": [c]}
    )
    load(write("1", first), job=job)
    report = load(write("2", ndjson({"id": 1, "items": [b, c, {"sku": "c", "n": 7}]}, {"id": 2, "items": []})), job=job)
    assert rows("select order_id, sku, n from items order by 1, 2") == [(1, "b", 1), (1, "c", 7), (3, "c", 1)]
    assert report.outputs["items"] == OutputCounts(inserted=1, updated=1, unchanged=1, deleted=2)


def test_a_skipped_parent_keeps_its_children(load, write, rows):
    records = ndjson({"id": 1, "items": [{"sku": "a"}]}, {"id": 1, "items": [{"sku": "b"}]})
    load(write("1", records), job=write("job.yaml", FAMILY % "skip"))
    assert rows("select sku from items") == ["a"]


def test_two_outputs_of_one_table_apply_in_input_order(load, write, rows):
    job = """
outputs:
- {name: t, unless: paid, key: id, on_conflict: skip, columns: {id: {type: int}, a: a}}
- {name: t, where: paid, key: id, on_missing: reject, columns: {id: {type: int}, paid: {type: int}}}
"""
    records = ndjson({"id": 1, "paid": 5}, {"id": 1, "a": "x"}, {"id": 2, "a": "y"}, {"id": 2, "paid": 7})
    report = load(write("1", records), job=write("job.yaml", job))
    assert (report.rejected, rows("select id, a, paid from t order by 1")) == (1, [(1, "x", None), (2, "y", 7)])


SUMS = """
outputs:
- name: totals
  key: k
  columns:
    k: {type: int}
    hits: {combine: count}
    total: {from: v, type: int, combine: sum}
    low: {from: v, type: int, combine: min}
    first: {from: v, type: int}
"""


@pytest.mark.parametrize("size", [200, 1 << 20])
def test_sums_add_to_what_is_stored(load, write, rows, span_bytes, size):
    span_bytes(size)
    job = write("job.yaml", SUMS)
    for name, values in [("1", range(10, 110)), ("2", range(100))]:
        load(write(name, ndjson(*({"k": v % 2, "v": v} for v in values))), job=job)
    assert rows("select k, hits, total::int, low, first from totals order by 1") == [
        (0, 100, 5400, 0, 10),
        (1, 100, 5500, 1, 11),
    ]


def test_a_refused_sum_rejects_only_its_records(load, write, db, rows, span_bytes):
    span_bytes(200)
    db.execute("create table totals (k int primary key check (k < 2), hits int, total int, low int, first int)")
    report = load(
        write("1", ndjson(*({"k": 2 if v == 77 else v % 2, "v": 1} for v in range(100)))), job=write("j.yaml", SUMS)
    )
    assert (report.rejected, rows("select hits from totals order by k")) == (1, [50, 49])
    assert rows("select line from fastclick.rejects") == [78]
