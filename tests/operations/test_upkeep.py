"""Deferred indexes, statistics and pacing."""

import signal
from types import SimpleNamespace

import pytest
from backfill_logs import ago, click, hit, record
from psycopg.conninfo import make_conninfo

import fastclick
from fastclick.engine import feeder
from fastclick.engine.pipeline import Pipeline

INDEXES = """
    select pg_get_indexdef(indexrelid), obj_description(indexrelid), indisclustered, indisvalid, reltablespace,
        relispartition, array(select attstattarget from pg_attribute where attrelid = indexrelid order by attnum)
    from pg_index join pg_class c on c.oid = indexrelid where relnamespace = 'public'::regnamespace order by 1
"""
DEFERRED = "select count(*) from fastclick.deferred_indexes"


@pytest.fixture
def indexed(site):
    """A table with every kind of index, and what the catalog says of them."""
    site.load("first.ndjson", [click(0, ago(1))])
    site.db.execute("""
        create function tidy(text) returns text immutable return lower($1);
        create index "By ""time"" 100%" on affiliate_clicks (timestamp desc) include (country) with (fillfactor = 70);
        create index tidied on affiliate_clicks (tidy(landing_page)) where country like 'N%';
        create unique index once on affiliate_clicks (click_id, country);
        alter table affiliate_clicks add exclude using hash (user_agent with =);
        alter table affiliate_clicks cluster on "By ""time"" 100%";
        alter index tidied alter column 1 set statistics 500;
        comment on index tidied is 'it''s for the report'
    """)
    return site.rows(INDEXES)


def start_stalled(site, cli):
    """A load that has dropped the indexes, and then waits for more input."""
    process = cli.start("load", "-", "--defer-indexes", env={"FASTCLICK_SPAN_BYTES": "20000"})
    process.stdin.write("".join(click(n, ago(1)) for n in range(15_000)).encode())
    process.stdin.flush()
    site.wait_until("select count(*) = 2 from fastclick.deferred_indexes")
    return process


def test_only_plain_indexes_go_and_they_come_back_the_same(site, indexed):
    during = []
    site.load("a.ndjson", [click(1, ago(1))], defer_indexes=True, progress=lambda _: during.append(site.rows(INDEXES)))
    assert len(during[-1]) == 3
    assert (site.rows(INDEXES), site.rows(DEFERRED)) == (indexed, [0])


def test_partitioned_indexes_keep_names_and_tablespaces_and_cover_new_partitions(site):
    site.load("a.log", [hit(ago(1)), hit(ago(2))], partition_by="day")
    leaf = f"access_log_{ago(1):%Y%m%d}"
    site.db.execute("set allow_in_place_tablespaces = on")
    site.db.execute("create tablespace spare location ''")
    site.db.execute(f"""
        create index mine on {leaf} (path) tablespace spare; comment on index mine is 'kept';
        create index paths on access_log (path); create index only_here on {leaf} (status)
    """)
    before = site.rows(INDEXES)
    site.load("b.log", [hit(ago(3))], defer_indexes=True)
    after = site.rows(INDEXES)
    assert [each for each in after if each in before] == before and len(after) == len(before) + 1
    site.db.execute("drop table access_log")
    site.db.execute("drop tablespace spare")


@pytest.mark.parametrize("more", [{}, {"atomic": True}, {"dry_run": True}])
def test_a_failed_load_leaves_the_indexes(site, indexed, more):
    with pytest.raises(fastclick.LoadError, match="max-rejects"):
        site.load("a.ndjson", [click(1, ago(1)), click(2, "never")], defer_indexes=True, max_rejects=0, **more)
    assert site.rows(INDEXES) == indexed


def test_an_atomic_load_goes_on_with_its_own_search_path(site, indexed):
    site.db.execute("""
        create function touch() returns trigger language plpgsql as 'begin new.country = tidy(''NL''); return new; end';
        create trigger touch before insert on affiliate_clicks for each row execute function touch()
    """)
    site.load("a.ndjson", [click(1, ago(1))], defer_indexes=True, atomic=True)
    assert (site.rows("select max(country) from affiliate_clicks"), site.rows(INDEXES)) == (["nl"], indexed)


def test_ctrl_c_builds_them(site, indexed, cli):
    with start_stalled(site, cli) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 1
    assert site.rows(INDEXES) == indexed


def test_a_run_killed_while_it_builds_does_not_seem_alive(site, cli):
    site.db.execute("""
        create function slow(n int) returns int immutable language sql as 'select pg_sleep(600); select n';
        create table t (n int); create index on t (slow(n))
    """)
    with cli.start("load", site.file("a.ndjson", [record(n=1)]), "--table", "t", "--defer-indexes") as process:
        site.wait_until("select count(*) = 1 from pg_stat_activity where wait_event = 'PgSleep'")
        process.kill()
    site.wait_until("select state = 'interrupted' from fastclick.run_states")
    site.db.execute("create or replace function slow(n int) returns int immutable language sql as 'select n'")
    site.load("a.ndjson", table="t")
    assert (len(site.rows(INDEXES)), site.rows("select n from t")) == (1, [1])


@pytest.mark.parametrize("flag", [False, True])
def test_a_successor_with_nothing_to_load_builds_them_but_only_once_the_run_is_dead(site, indexed, cli, flag):
    with start_stalled(site, cli) as process:
        site.load("first.ndjson", defer_indexes=flag)
        assert site.rows(DEFERRED) == [2]
        process.kill()
    site.wait_until("select count(*) = 0 from fastclick.run_states where state = 'running'")
    report = site.load("first.ndjson", defer_indexes=flag)
    assert report.files[0].status == "skipped" and "built the indexes" in report.notes[0]
    assert (site.rows(INDEXES), site.rows(DEFERRED)) == (indexed, [0])


def test_an_index_that_the_new_rows_break_stays_in_the_ledger(site):
    site.db.execute("create table t (n int); create index inverse on t ((1 / n)); create index plain on t (n)")
    with pytest.raises(fastclick.LoadError, match="index inverse of t cannot be built again: division by zero"):
        site.load("a.ndjson", [record(n=0)], table="t", defer_indexes=True)
    assert (len(site.rows(INDEXES)), site.rows(DEFERRED)) == (1, [1])
    site.db.execute("delete from t")
    site.load("a.ndjson", table="t")
    assert (len(site.rows(INDEXES)), site.rows(DEFERRED)) == (2, [0])


def test_only_a_large_change_is_analyzed(site):
    rows = "select reltuples from pg_class where relname = 't'"
    site.db.execute("create table t (n int) with (autovacuum_enabled = off)")
    site.load("a.ndjson", [record(n=1)] * 100, table="t")
    assert site.rows(rows) == [-1]
    site.load("b.ndjson", [record(n=2)] * 120_000, table="t")
    site.load("c.ndjson", [record(n=3)] * 11_000, table="t")
    assert site.rows(rows) == [120_100]
    assert site.rows("select attname::text from pg_stats where tablename = 't'") == ["n"]


def test_a_role_that_does_not_own_the_table(site, dsn):
    site.load("a.ndjson", [record(n=1)], table="t")
    site.db.execute("""
        create index on t (n); create role visitor login; grant insert on t to visitor;
        grant usage on schema fastclick to visitor; grant all on all tables in schema fastclick to visitor
    """)
    options = {"table": "t", "dsn": make_conninfo(dsn, user="visitor")}
    with pytest.raises(fastclick.LoadError, match="needs a role that owns public.t"):
        site.load("b.ndjson", [record(n=2)] * 20_000, defer_indexes=True, **options)
    report = site.load("b.ndjson", **options)
    assert (report.records, report.notes) == (20_000, [])


@pytest.mark.parametrize("job", ["access", "crawl"])
def test_max_rate_paces_every_span_and_saves_up_nothing_while_idle(site, monkeypatch, job):
    clock, sent, submit = SimpleNamespace(now=0.0), [], Pipeline.submit
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)

    def note(self, span):
        sent.append((clock.now, sum(piece.records for piece in span.pieces)))
        clock.now += 100 * (len(sent) == 3)
        submit(self, span)

    monkeypatch.setattr(feeder, "time", clock)
    monkeypatch.setattr(Pipeline, "submit", note)
    site.load("a.log", [hit(ago(1), f"/{n}") for n in range(1000)], job=job, max_rate=100)
    starts = [0.0, *(at for at, _ in sent)]
    assert all(at - before >= records / 100 - 1e-9 for before, (at, records) in zip(starts, sent, strict=False))
    assert max(records for _, records in sent) <= 100
    assert 109 <= clock.now <= 110.001
