"""Servers as they are really set up."""

import re
import shutil
import subprocess
import threading
import time
import uuid

import psycopg
import pytest
from engine_logs import click, clicks, hits, ndjson
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import fastclick
from fastclick.postgres.private import server_account


@pytest.fixture
def role(db, dsn):
    name = f"role_{uuid.uuid4().hex[:8]}"
    db.execute(f"create role {name} login")
    yield name, make_conninfo(dsn, user=name)
    db.execute(f"drop owned by {name} cascade; drop role {name}")


def follow_grants(db, attempt):
    """Runs the GRANTs that each failure names, until the load works."""
    for _ in range(5):
        if not (report := attempt()).error:
            return report
        grants = re.findall(r"GRANT .*;", report.error)
        assert grants and report.records == 0, report.error
        db.execute("".join(grants))
    raise AssertionError(report.error)


@pytest.mark.parametrize("ledger_exists", [False, True])
def test_an_unprivileged_role_is_told_its_grants(load, write, db, rows, role, ledger_exists):
    db.execute("create table t (n serial, click_id text primary key, country text); insert into t values (0, '1')")
    db.execute(f"revoke temporary on database {db.info.dbname} from public")
    if ledger_exists:
        load(write("other.log", hits(range(1))))
    path = write("a", clicks([1, 2], country="US"))
    follow_grants(db, lambda: load(path, table="t", dsn=role[1]))
    assert rows("select country from t") == ["US", "US"]


def test_a_role_that_may_only_insert(load, write, db, rows, role):
    db.execute("create table t (path text)")
    path = write("a.log", hits(range(3)))
    for _ in range(2):
        follow_grants(db, lambda: load(path, table="t", dsn=role[1]))
        assert rows("select count(*) from t") == [3]
        db.execute("truncate t")
    assert rows(f"select has_table_privilege('{role[0]}', 't', 'select')") == [False]


def test_the_ledgers_schema_first_in_the_search_path(load, write, db, rows):
    db.execute(f"alter database {db.info.dbname} set search_path = fastclick, public")
    load(write("a", click(1)))
    assert rows("select count(*) from public.affiliate_clicks") == [1]
    with pytest.raises(fastclick.UsageError, match="ledger"):
        load(write("b", ndjson({"path": "x"})), table="files")


def test_row_level_security(load, write, db, rows, role):
    db.execute("create table t (id int primary key, v int); alter table t enable row level security")
    db.execute("create policy mine on t using (id > 0)")
    report = follow_grants(db, lambda: load(write("a", ndjson({"id": 1}, {"id": 1, "v": 2})), table="t", dsn=role[1]))
    assert (report.rejected, rows("select * from t")) == (0, [(1, 2)])
    assert "row-level security" in load(write("b", ndjson({"id": -1})), table="t", dsn=role[1]).error


@pytest.fixture
def pooled(dsn, server, request):
    """The test's database behind PgBouncer in transaction mode, with a pool of the given size."""
    program = shutil.which("pgbouncer", path="/usr/sbin:/usr/bin:/usr/local/bin:/opt/homebrew/bin")
    if program is None:
        pytest.skip("pgbouncer is not installed")
    target = conninfo_to_dict(dsn)
    settings = server.folder / f"{target['dbname']}.ini"
    settings.write_text(
        f"[databases]\n* = host={target['host']} port={target.get('port', 5432)} user={target['user']}\n[pgbouncer]\n"
        f"unix_socket_dir = {target['host']}\nlisten_port = 6432\nauth_type = any\npool_mode = transaction\n"
        f"default_pool_size = {request.param}\nserver_round_robin = 1\n"
    )
    account = server_account()
    with subprocess.Popen([program, "-q", settings], user=account and account.pw_uid) as bouncer:
        through = make_conninfo(dsn, port=6432)
        for _ in range(200):
            try:
                psycopg.connect(through).close()
                break
            except psycopg.OperationalError:
                time.sleep(0.02)
        yield through
        bouncer.kill()


@pytest.mark.parametrize("pooled", [1, 4], indirect=True)
def test_pgbouncer_in_transaction_mode(load, write, db, rows, pooled, span_bytes):
    span_bytes(1500)
    db.execute("create table t (id int primary key, v int check (v <> 900))")
    path = write("a", ndjson(*({"id": n % 300, "v": n} for n in range(1000))))
    report = load(path, table="t", dsn=pooled, workers=3)
    assert (report.error, report.rejected) == ("", 1)
    assert rows("select count(*), sum(v) from t") == [(300, sum(range(700, 1000)) - 300)]
    assert load(path, table="t", dsn=pooled).records == 0
    assert rows("select count(*) from pg_locks where locktype = 'advisory'") == [0]
    assert rows("select count(*) from pg_class where relpersistence = 't'") == [0]


def test_a_lock_timeout_is_waited_out(load, write, db, rows, dsn):
    load(write("a", click(1)))
    db.execute(f"alter database {db.info.dbname} set lock_timeout = '30ms'")
    with psycopg.connect(dsn) as blocker:
        blocker.execute("select from affiliate_clicks for update")
        release = threading.Timer(0.5, blocker.commit)
        release.start()
        report = load(write("b", click(2) + click(1, country="US")))
        release.join()
    assert (report.status, rows("select count(country) from affiliate_clicks")) == ("ok", [1])


def test_a_statement_timeout_makes_spans_smaller(load, write, db, rows):
    db.execute(
        "create table t (path text); create function f() returns trigger language plpgsql as $$ begin"
        " if (select count(*) from added) > 1000 then perform pg_sleep(60); end if; return null; end $$;"
        " create trigger f after insert on t referencing new table as added execute function f()"
    )
    db.execute(f"alter database {db.info.dbname} set statement_timeout = '500ms'")
    report = load(write("a.log", hits(range(3000))), table="t")
    assert (report.status, rows("select count(*), count(distinct path) from t")) == ("ok", [(3000, 3000)])


def test_an_outage_that_lasts_is_a_failure_and_no_reject(load, write, db, dsn, monkeypatch):
    monkeypatch.setenv("FASTCLICK_RETRY_SECONDS", "0.2")
    load(write("a", click(1)))
    db.execute(f"alter database {db.info.dbname} set lock_timeout = '10ms'")
    with psycopg.connect(dsn) as blocker:
        blocker.execute("select from affiliate_clicks for update")
        report = load(write("b", click(1, country="US")))
    assert "lock timeout" in report.error and (report.records, report.rejected) == (0, 0)


def test_a_stricter_default_isolation(load, write, db, rows, span_bytes):
    span_bytes(500)
    db.execute(f"alter database {db.info.dbname} set default_transaction_isolation = serializable")
    assert load(write("a", clicks([n % 50 for n in range(300)])), workers=3).status == "ok"
    assert rows("select count(*) from affiliate_clicks") == [50]


def test_a_partitioned_table(load, write, db, rows):
    db.execute("create table t (id int primary key, v int) partition by hash (id)")
    for n in range(2):
        db.execute(f"create table t{n} partition of t for values with (modulus 2, remainder {n})")
    load(write("a", ndjson(*({"id": n} for n in range(10)))), table="t")
    path = write("b", ndjson(*({"id": n, "v": 1} for n in range(5, 15))))
    counts = load(path, table="t").outputs["t"]
    assert (counts.inserted, counts.updated) == (5, 5)
    db.execute("truncate t0")
    assert load(path, table="t").records == 0
    db.execute("truncate t")
    assert load(path, table="t").records == 10


def test_generated_and_identity_columns(load, write, db, rows):
    db.execute(
        "create table t (id int generated always as identity primary key, k int unique, v int,"
        " twice int generated always as (2 * v) stored)"
    )
    load(write("a", ndjson({"id": 50, "k": 1, "v": 1, "twice": 9}, {"id": 51, "k": 1, "v": 2})), table="t")
    load(write("b", ndjson({"id": 60, "k": 2, "v": 3}, {"id": 60, "v": 4})), table="t", key="id")
    assert rows("select * from t order by 1") == [(1, 1, 2, 4), (60, 2, 4, 8)]


def test_a_server_that_is_not_utf8(server, write):
    name = f"latin_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(server.dsn, autocommit=True) as admin:
        admin.execute(f"create database {name} encoding 'LATIN1' locale 'C' template template0")
    dsn = make_conninfo(server.dsn, dbname=name)
    path = write("журнал.ndjson", click(1, country="é") + click(2, country="Ж") + click("Ж") + click(3, timestamp="Ж"))
    assert fastclick.load(path, dsn).rejected == 3
    assert fastclick.load(path, dsn).records == 0
    with psycopg.connect(dsn, client_encoding="UTF8") as db:
        assert db.execute("select country from affiliate_clicks").fetchall() == [("é",)]


def test_a_ledger_from_a_later_release_is_left_alone(load, write, db):
    load(write("a", click(1)))
    db.execute("update fastclick.version set version = 99")
    assert "version 99" in load(write("b", click(2))).error


@pytest.mark.parametrize(
    "dsn_text", ["host=/nonexistent password=hunter2", "password=x hunter2", "postgresql://u:hunter2@[/"]
)
def test_passwords_reach_no_message(cli, write, dsn_text):
    result = cli("load", write("a", click(1)), "--dsn", dsn_text, "--json", exit=(1, 2))
    assert "hunter2" not in result.stdout + result.stderr
