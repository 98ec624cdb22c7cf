"""Rows that the server refuses, limits on rejects, and all-or-nothing loads."""

import random

import pytest
from engine_logs import click, clicks, hits, ndjson

import fastclick

SETUPS = {
    "check": ("create table t (id int primary key, v text check (v <> 'bad'))", "t_v_check"),
    "foreign key": (
        "create table p (v text primary key); insert into p select n from generate_series(0, 999) n;"
        " create table t (id int primary key, v text references p)",
        "t_v_fkey",
    ),
    "deferred foreign key": (
        "create table p (v text primary key); insert into p select n from generate_series(0, 999) n;"
        " create table t (id int, v text references p deferrable initially deferred)",
        "t_v_fkey",
    ),
    "second unique index": (
        "create table t (id int primary key, v text unique); insert into t values (-1, 'bad')",
        "t_v_key",
    ),
    "trigger": (
        "create table t (id int primary key, v text); create function f() returns trigger language plpgsql as"
        " $$ begin if new.v = 'bad' then raise 'not today'; end if; return new; end $$;"
        " create trigger f before insert on t for each row execute function f()",
        "not today",
    ),
    "domain": ("create domain d as text check (value <> 'bad'); create table t (id int primary key, v d)", "d_check"),
    "no partition": (
        "create table t (id int, v text) partition by range (v);"
        " create table t1 partition of t for values from ('0') to ('a')",
        "no partition",
    ),
}


@pytest.mark.parametrize("kind", SETUPS)
def test_refused_rows_are_rejected_alone(load, write, db, rows, span_bytes, kind):
    span_bytes(4000)
    setup, reason = SETUPS[kind]
    db.execute(setup)
    bad = {0, 17, 18, 500, 999}
    content = ndjson(*({"id": n, "v": "bad" if n in bad else str(n)} for n in range(1000)))
    report = load(write("a.ndjson", content), table="t", workers=3, key="id" if "id int primary" in setup else None)
    assert (report.status, report.rejected) == ("ok_with_rejects", 5)
    assert rows("select id from t where id >= 0 order by 1") == sorted(set(range(1000)) - bad)
    stored = rows("select line, byte_offset, raw, reason from fastclick.rejects order by 1")
    assert [line - 1 for line, *_ in stored] == sorted(bad)
    assert all(content[offset:].startswith(raw + b"\n") and reason in why for _, offset, raw, why in stored)


def test_progress_must_be_a_function(dsn, write):
    with pytest.raises(fastclick.UsageError, match="progress expects a function"):
        fastclick.load(write("a", clicks([1])), dsn=dsn, progress=True)


def test_an_index_entry_that_is_too_large(load, write, db):
    db.execute("create table t (id int primary key, v text); create index on t (v)")
    report = load(write("a", ndjson({"id": 1, "v": random.Random(1).randbytes(3000).hex()}, {"id": 2})), table="t")
    assert (report.records, report.rejected) == (2, 1)


def test_a_foreign_key_to_an_earlier_span_rejects_nothing(load, write, db, rows, span_bytes):
    span_bytes(500)
    db.execute("create table t (id int primary key, parent int references t)")
    report = load(write("a", ndjson(*({"id": n, "parent": max(n - 1, 0)} for n in range(600)))), table="t", workers=4)
    assert (report.rejected, rows("select count(*) from t")) == (0, [600])


def test_refused_rows_do_not_bloat_the_table(load, write, db, rows, span_bytes):
    span_bytes(30_000)
    db.execute("create table p (v int primary key); insert into p values (1)")
    db.execute("create table t (id int primary key, v int references p) with (autovacuum_enabled = off)")
    generator = random.Random(2)
    load(write("a", ndjson(*({"id": n, "v": int(generator.random() > 0.01)} for n in range(30_000)))), table="t")
    db.execute("create table packed as table t")
    assert rows("select pg_relation_size('t')::float / pg_relation_size('packed')")[0] < 1.25


def test_a_record_is_rejected_from_all_outputs(load, write, db, rows):
    db.execute("create table one (id int); create table two (id int check (id <> 2))")
    job = write("job.yaml", "outputs:\n- {name: one, columns: {id: id}}\n- {name: two, columns: {id: id}}\n")
    load(write("a", ndjson({"id": 1}, {"id": 2}, {"id": 3})), job=job)
    assert rows("select id from one order by 1") == rows("select id from two order by 1") == [1, 3]


def test_a_schema_error_stops_the_run_and_rejects_nothing(load, write, db, rows):
    db.execute(
        "create table t (id int); create function f() returns trigger language plpgsql as"
        " $$ begin perform from gone; return new; end $$;"
        " create trigger f before insert on t for each row execute function f()"
    )
    report = load(write("a", ndjson({"id": 1})), table="t")
    assert "gone" in report.error and report.files[0].status == "failed"
    assert rows("select status, (select count(*) from fastclick.rejects) from fastclick.runs") == [("failed", 0)]


def test_a_column_that_nothing_fills_stops_the_run(load, write, db):
    db.execute("create table t (id int, owner text not null)")
    report = load(write("a", ndjson(*({"id": n} for n in range(50)))), table="t")
    assert "owner" in report.error and report.rejected == 0


def test_a_file_whose_first_records_mostly_fail_fails_whole(load, write, rows):
    report = load(write("a", clicks(range(5)) + clicks(range(5, 30), conversion_value="lots")))
    assert "25 of the first 30" in report.failure and "lots" in report.failure
    assert rows("select to_regclass('affiliate_clicks')") == [None]


def test_bad_bytes_do_not_break_the_recording_of_rejects(load, write, rows):
    path = write("caf\udce9.ndjson", clicks(range(3)) + b'{"id": \x00\xff\n' + click(9, timestamp="\0\ud800"))
    assert load(path).rejected == 2
    assert rows("select raw from fastclick.rejects order by line")[0] == b'{"id": \x00\xff'


def test_without_keep_raw_the_servers_words_are_left_out(load, write, db, rows):
    db.execute("create table t (v text check (v <> 'secret'))")
    job = write("job.yaml", "keep_raw: false\noutputs:\n- {name: t, columns: {v: v}}\n")
    assert load(write("a", ndjson({"v": "secret"}, {"v": "x"})), job=job).rejected == 1
    (stored,) = rows("select r::text from fastclick.rejects r")
    assert "t_v_check" in stored and "secret" not in stored and b"secret".hex() not in stored


@pytest.mark.parametrize(("limit", "exit"), [("2", 0), ("1", 1), ("2%", 0), ("1.5%", 1)])
def test_max_rejects(cli, write, db, rows, limit, exit):
    write("a", clicks(range(98)) + b"{oops\n" * 2)
    for _ in range(2):
        cli("load", "a", "--max-rejects", limit, exit=exit)
    assert rows("select count(*) from affiliate_clicks") == [0 if exit else 98]


def test_max_rejects_must_be_a_number(load, write):
    with pytest.raises(fastclick.UsageError, match="--max-rejects"):
        load(write("a", click(1)), max_rejects="few")


def test_atomic_is_all_or_nothing(load, write, db, rows, span_bytes):
    span_bytes(1000)
    db.execute("create table t (path text check (path <> '/p7'))")
    good = write("a.log", hits(range(100)))
    report = load(good, write("b.log", b"\x1f\x8b junk"), table="t", atomic=True)
    assert (report.status, report.records, rows("select count(*) from t")) == ("failed", 0, [0])
    assert [file.status for file in report.files] == ["failed", "failed"]
    assert load(good, table="t", atomic=True).rejected == 1
    assert rows("select count(*) from t") == [99] and load(good, table="t").records == 0


def test_a_dry_run_reports_and_leaves_nothing(load, write, rows):
    report = load(write("a", clicks([1, 2, 1]) + b"{oops\n"), dry_run=True)
    assert (report.records, report.rejected, report.outputs["affiliate_clicks"].inserted) == (4, 1, 2)
    assert rows("select to_regclass('affiliate_clicks'), to_regnamespace('fastclick')") == [(None, None)]


def test_atomic_keeps_nothing_if_the_share_of_rejects_shows_only_at_the_end(load, write, rows, span_bytes):
    load(loaded := write("b.ndjson", clicks(range(100))))
    content = clicks(range(100, 103)) + click(103, timestamp="never")
    span_bytes(len(content) + 1)
    report = load(write("a.ndjson", content), loaded, atomic=True, max_rejects="10%")
    assert "--max-rejects" in report.failure and rows("select count(*) from affiliate_clicks") == [100]


def test_without_keep_raw_a_declared_encoding_is_not_quoted(load, write):
    report = load(write("a.xml", '<?xml version="1.0" encoding="x192.0.2.1"?><a/>'), job="crawl")
    assert "--encoding" in report.failure and "192.0.2.1" not in report.failure


@pytest.mark.parametrize("options", [{"table": "caf\udce9"}, {"set": {"country": "\udce9"}}])
def test_an_option_that_is_not_text(load, write, options):
    with pytest.raises(fastclick.UsageError, match="UTF-8"):
        load(write("a.ndjson", click(1)), **options)


def test_without_keep_raw_a_triggers_fatal_error_is_not_quoted(load, write, db):
    db.execute(
        "create table t (path text); create function f() returns trigger language plpgsql as"
        " $$ begin raise insufficient_privilege using message = new.path; end $$;"
        " create trigger f before insert on t for each row execute function f()"
    )
    job = write("job.yaml", "keep_raw: false\noutputs:\n- {name: t, columns: {path: path}}\n")
    report = load(write("a.log", hits([77])), job=job)
    assert "42501" in report.failure and "/p77" not in report.failure


@pytest.mark.parametrize("rewritten", [b"", b'{"id": -7, "v": "other"}\n' * 60_000], ids=["emptied", "written anew"])
def test_a_reject_never_gets_the_bytes_of_a_file_that_changed_under_the_map(load, write, db, rows, rewritten):
    db.execute(SETUPS["check"][0])
    content = ndjson(*({"id": n, "v": "bad" if n == 49_000 else "good"} for n in range(50_000)))
    path, changed = write("a.ndjson", content), []

    def change_once_parsed(progress):
        if progress.bytes_done == len(content) and not changed:
            changed.append(path.write_bytes(rewritten))

    report = load(path, table="t", progress=change_once_parsed)
    assert report.error.startswith(f"{path}: the file was truncated or rewritten")
    assert rows("select (select count(*) from t), (select count(*) from fastclick.rejects)") == [(0, 0)]

    assert load(write("a.ndjson.1", content), table="t").rejected == 1
    assert rows("select line, raw from fastclick.rejects") == [(49_001, b'{"id": 49000, "v": "bad"}')]
