"""`load` as a command, `status`, `rejects` and `forget`."""

import json
import os
import pty
import signal
import time

import pyarrow as pa
import pytest
from engine_logs import click, clicks, hits, ndjson

import fastclick

SLOW = {"FASTCLICK_SPAN_BYTES": "2000"}


def test_the_report_and_the_summary_balance(cli, write, db):
    write("a.ndjson", clicks([1, 2], country="US") + click(3) + b"{oops\n" + click(1, country="CA", user_agent="\0"))
    result = cli("load", "a.ndjson", "--where", "country", "--json", exit=3)
    report = json.loads(result.stdout)
    assert [report[name] for name in ("status", "records", "rejected", "filtered", "scrubbed")] == [
        "ok_with_rejects",
        5,
        1,
        1,
        1,
    ]
    assert report["outputs"]["affiliate_clicks"] == {
        "inserted": 2,
        "updated": 1,
        "unchanged": 0,
        "superseded": 0,
        "deleted": 0,
    }
    assert "5 records: 3 written, 1 filtered, 1 rejected" in result.stderr and "--encoding" in result.stderr


def test_exit_codes(cli, write, db):
    assert json.loads(cli("load", "nothing*.log", "--json", exit=1).stdout)["status"] == "failed"
    cli("load", write("a", click(1)), "--set", "nonsense", exit=2)
    cli("load", "a", "--table", "a b", exit=2)


def test_a_terminal_gets_a_progress_bar(cli, write, db):
    ours, theirs = pty.openpty()
    with cli.start("load", write("a.log", hits(range(50))), stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"50 written" not in shown:
            shown += os.read(ours, 65536)
    os.close(ours)
    assert process.returncode == 0 and b"100%" in shown


def wait_for_rows(rows):
    while (
        not rows("select count(*) from pg_class where relname = 'access_log'")[0]
        or not rows("select count(*) from access_log")[0]
    ):
        time.sleep(0.01)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_shows_as_interrupted_and_resumes(cli, write, rows, how):
    write("a.log", hits(range(2000)))
    with cli.start("load", "a.log", "--max-rate", 200, "--json", env=SLOW) as process:
        wait_for_rows(rows)
        assert rows("select state from fastclick.run_states") == ["running"]
        process.send_signal(how)
        out, err = process.communicate()
    if how != signal.SIGKILL:
        assert process.returncode == 1 and b"Traceback" not in err
        assert [json.loads(out)["records"]] == rows("select count(*) from access_log")
    assert json.loads(cli("status", "--json").stdout)["runs"][0]["status"] == "interrupted"
    assert json.loads(cli("load", "a.log", "--json").stdout)["files"][0]["status"] == "resumed"
    assert rows("select count(*), count(distinct path) from access_log") == [(2000, 2000)]


def test_status(cli, load, write, db):
    cli("status", "--max-age", "1h", exit=1)
    load(write("a.log", hits(range(3))))
    load(write("b.ndjson", click(1)))
    assert "public.access_log" in cli("status", "--max-age", "1h").stdout
    listed = cli("status", "--files", "--job", "clicks").stdout
    assert "b.ndjson" in listed and "a.log" not in listed
    db.execute("update fastclick.runs set ended_at = ended_at - interval '2 hours'")
    cli("status", "--max-age", "1h", exit=1)


def test_rejects_are_listed_counted_and_exported(cli, load, write, db, tmp_path):
    db.execute("create table t (id int, v int)")
    load(write("a.csv", "id,v\n1,1\n2,\x1b[31m\n3,y\n4,4\n5,5\n"), table="t")
    listed = cli("rejects", "--file", "a.csv").stdout
    assert len(listed.splitlines()) == 3 and "\x1b" not in listed
    assert [each["records"] for each in json.loads(cli("rejects", "--counts", "--json").stdout)] == [2]
    cli("rejects", "--export", "bad.csv")
    assert (tmp_path / "bad.csv").read_text() == "id,v\n2,\x1b[31m\n3,y\n"


@pytest.mark.parametrize(
    "content",
    [
        "id,v\n1,1\n2,20\n3,300\n",
        '[{"id":1,"v":1},\n{"id":2,"v":20},\n\n{"id":3,"v":300}]',
        '<r><x id="1" v="1"/><x id="2" v="20"/>\n\n\n<x id="3" v="300"/></r>',
    ],
)
def test_rejects_are_retried_once_the_table_is_fixed(cli, load, write, db, rows, content):
    db.execute("create table t (id int, v int constraint small check (v < 10))")
    load(write("a", content), table="t")
    place = rows("select line, byte_offset, raw from fastclick.rejects order by 2")[1:]
    db.execute("alter table t drop constraint small, add constraint small check (v < 100)")
    cli("rejects", "--retry", exit=3)
    assert rows("select line, byte_offset, raw from fastclick.rejects") == place
    db.execute("alter table t drop constraint small")
    for _ in range(2):
        cli("rejects", "--retry")
    assert rows("select v from t order by 1") == [1, 20, 300] and rows("select from fastclick.rejects") == []


def test_rejects_are_retried_under_new_rules(cli, load, write, rows):
    load(write("a", clicks([1, 2]) + click(3, timestamp="05.03.2024 10h")))
    cli("rejects", "--retry", "--time-format", "%d.%m.%Y %Hh")
    assert rows("select count(*), count(distinct timestamp) from affiliate_clicks") == [(3, 1)]


def test_a_retry_never_overwrites_what_may_be_newer(cli, load, write, rows):
    load(write("clicks", click(0)))
    postbacks = ndjson(*({"id": id, "conversion_value": 5} for id in "12"))
    load(write("early", postbacks), job="clicks", on_missing="reject")
    load(write("later", click(1) + click(2, conversion_value=7)))
    values = "select conversion_value::int from affiliate_clicks where click_id > '0' order by click_id"
    cli("rejects", "--retry", exit=3)
    assert rows(values) == [5, 7] and "--overwrite" in cli("rejects").stdout
    cli("rejects", "--retry", "--overwrite")
    assert rows(values) == [5, 5]


def test_forget(cli, load, write):
    load(write("a.log", hits(range(3))))
    old, path = write("a.log.1", hits(range(3))), write("a.log", hits(range(3, 5)))
    load(path)
    cli("forget", "a.log")
    assert [file.status for file in load(old, path).files] == ["skipped", "loaded"]
    cli("forget", "--table", "access_log")
    assert load(old, path).records == 5
    load(path, job="crawl")
    assert "rebuild" in cli("forget", "--job", "crawl", exit=2).stderr
    assert "rebuild" in cli("forget", "a.log", exit=2).stderr
    assert load(path).records == 0


def test_an_arrow_stream(dsn, db, rows):
    db.execute("create table t (id int, v numeric(4, 1))")
    table = pa.table({"id": [1, 2, 3], "v": ["1.25", "many", None]})
    for _ in range(2):
        report = fastclick.load(table, dsn, table="t")
    assert (report.records, report.rejected) == (3, 1)
    assert rows("select id, v::text from t order by 1") == [(1, "1.3"), (1, "1.3"), (3, None), (3, None)]
    assert json.loads(rows("select raw from fastclick.rejects")[0]) == {"id": 2, "v": "many"}


def test_the_api_raises_when_a_file_fails(dsn, write):
    with pytest.raises(fastclick.LoadError, match="bad.gz") as raised:
        fastclick.load([write("good", click(1)), write("bad.gz", b"\x1f\x8b junk")], dsn)
    assert raised.value.report.records == 1


@pytest.mark.parametrize("refusing", ["one", "two"])
def test_a_retry_leaves_out_a_table_that_got_the_record_by_itself(cli, load, write, db, rows, refusing):
    db.execute("create table one (a int); create table two (a int)")
    job = write("job.yaml", "outputs:\n- {name: one, columns: {a: a}}\n- {name: two, columns: {a: a}}\n")
    path = write("a.csv", "a,b\n1,1\n2,2\n")
    db.execute("alter table one add constraint c check (a <> 2)" if refusing == "one" else "select")
    load(path, job=job)
    db.execute("truncate two")
    db.execute("alter table two add constraint c check (a <> 2)" if refusing == "two" else "select")
    load(path, job=job)
    db.execute(f"alter table {refusing} drop constraint c")
    cli("rejects", "--retry")
    assert [rows(f"select a from {table} order by 1") for table in ("one", "two")] == [[1, 2], [1, 2]]


def test_many_rejects_of_a_rollup_are_refused_again_one_by_one(cli, load, write, db, rows):
    db.execute("create table t (k text primary key check (k <> 'b'), n bigint)")
    job = write("job.yaml", "outputs:\n- {name: t, key: k, columns: {k: k, n: {combine: count}}}\n")
    load(write("a.csv", "k,z\n" + "a,1\n" * 9 + "b,1\n" * 5), job=job)
    cli("rejects", "--retry", exit=3, env={"FASTCLICK_SPAN_BYTES": "9000"})
    assert (rows("select * from t"), rows("select count(*) from fastclick.rejects")) == ([("a", 9)], [5])


def test_a_run_with_nothing_new_counts_for_its_table(load, write, rows):
    load(path := write("a.log", hits(range(3))))
    load(path)
    load(write("copy.log", hits(range(3))))
    load(write("empty.log", ""), table="access_log")
    assert rows("select tables from fastclick.runs") == [["public.access_log"]] * 4


def test_a_retry_leaves_out_a_table_that_has_yet_to_load_the_file(cli, load, write, db, rows):
    db.execute("create table one (a int constraint c check (a <> 2)); create table two (a int)")
    job = write("job.yaml", "outputs:\n- {name: one, columns: {a: a}}\n- {name: two, columns: {a: a}}\n")
    load(path := write("a.csv", "a,b\n1,1\n2,2\n"), job=job)
    db.execute("truncate two; alter table one drop constraint c")
    cli("rejects", "--retry")
    load(path, job=job)
    assert [rows(f"select a from {table} order by 1") for table in ("one", "two")] == [[1, 2], [1, 2]]


def test_a_retry_keeps_a_newer_value_that_equals_the_default(cli, write, rows):
    older, newer = click(1, timestamp="05.03.2024 10:00", conversion_value=5), click(1, conversion_value=0)
    cli("load", write("a.ndjson", clicks(range(2, 9)) + older + newer), exit=3)
    cli("rejects", "--retry", "--time-format", "%d.%m.%Y %H:%M", exit=3)
    assert rows("select conversion_value from affiliate_clicks where click_id = '1'") == [0]
    assert "may be newer" in rows("select reason from fastclick.rejects")[0]


@pytest.mark.parametrize("refusing", ["one", "two"])
@pytest.mark.parametrize("emptying", ["truncate", "forget"])
def test_emptying_one_table_keeps_the_rejects_that_another_lacks(cli, load, write, db, rows, refusing, emptying):
    db.execute(
        f"create table one (a int); create table two (a int); alter table {refusing} add constraint c check (a < 2)"
    )
    job = write("job.yaml", "outputs:\n- {name: one, columns: {a: a}}\n- {name: two, columns: {a: a}}\n")
    load(path := write("a.csv", "a,b\n1,1\n2,2\n"), job=job)
    db.execute("truncate one" if emptying == "truncate" else "delete from one")
    if emptying == "forget":
        cli("forget", "--table", "one")
    load(path, job=job)
    db.execute(f"alter table {refusing} drop constraint c")
    cli("rejects", "--retry")
    assert [rows(f"select a from {table} order by 1") for table in ("one", "two")] == [[1, 2], [1, 2]]


def test_a_cut_off_record_that_only_one_table_took_is_taken_back_from_it(load, write, db, rows):
    db.execute("create table one (a int); create table two (a int check (a <> 2))")
    job = write("job.yaml", "outputs:\n- {name: one, columns: {a: a}}\n- {name: two, columns: {a: a}}\n")
    load(path := write("a.csv", "b,a\n1,1\n2,2"), job=job)
    db.execute("truncate one")
    load(path, job=job)
    load(write("a.csv", "b,a\n1,1\n2,25\n"), job=job)
    assert [rows(f"select a from {table} order by 1") for table in ("one", "two")] == [[1, 25], [1, 25]]
    assert rows("select count(*) from fastclick.rejects") == [0]


def test_a_retried_postback_keeps_a_default_that_a_newer_one_gave(cli, load, write, rows):
    def postbacks(name, value, ids):
        load(
            write(name, ndjson(*({"id": id, "conversion_value": value} for id in ids))),
            job="clicks",
            on_missing="reject",
        )

    load(write("first", click(0)))
    postbacks("early", 5, "12")
    load(write("clicks", click(1) + click(2)))
    postbacks("reversal", 0, "2")
    postbacks("other", 1, "0")
    cli("rejects", "--retry", exit=3)
    assert rows("select conversion_value::int from affiliate_clicks order by click_id") == [1, 5, 0]
    cli("rejects", "--retry", "--on-conflict", "skip")
    postbacks("last", 2, "0")
    assert rows("select count(*) from fastclick.stated_defaults") == [0]


@pytest.mark.parametrize(("type", "key"), [("varchar(9)", "a"), ("inet", "::1"), ("numeric", "1.5"), ("money", "2")])
def test_postbacks_may_give_a_default_whatever_the_key(load, write, db, rows, type, key):
    db.execute(f"create table t (k {type} primary key, v int default 0); insert into t values ('{key}', 5)")
    load(write("a", ndjson({"k": key, "v": 0})), table="t", on_missing="reject")
    assert (rows("select v from t"), rows("select count(*) from fastclick.stated_defaults")) == ([0], [1])
