from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import psycopg
import pytest
from backfill_logs import ago, click, hit, record

import fastclick
from fastclick.engine.feeder import Feeder

SPREAD = "select count(*), count(distinct tableoid) from {}"
PARTITIONS = "select relname::text from pg_class where relispartition and relkind = 'r' order by 1"


@pytest.fixture
def rewinds(monkeypatch):
    seen, rewind = [], Feeder.rewind
    monkeypatch.setattr(Feeder, "rewind", lambda self, why: (seen.append(why), rewind(self, why)))
    return seen


def test_partitions_come_as_needed_and_later_without_the_flag(site):
    site.load("a.log", [hit(ago(9)), hit(ago(7)), hit(ago(7, 23, 59))], partition_by="day")
    assert site.rows(PARTITIONS) == [f"access_log_{ago(days):%Y%m%d}" for days in (9, 7)]
    site.load("b.log", [hit(ago(8)), hit(ago(6, 0))])
    assert site.rows(SPREAD.format("access_log")) == [(5, 4)]


def test_years_of_months_under_spans_in_flight_reread_nothing(site, monkeypatch, rewinds):
    monkeypatch.setenv("FASTCLICK_SPAN_BYTES", "4000")
    times = [ago(days) for days in range(1500, 0, -1)]
    report = site.load("a.ndjson", [click(n, at) for n, at in enumerate(times)], partition_by="month", workers=4)
    assert site.rows(SPREAD.format("affiliate_clicks")) == [(1500, len({(at.year, at.month) for at in times}))]
    assert (report.rejected, rewinds) == (0, [])


def test_one_block_may_need_more_partitions_than_one_transaction_makes(site):
    site.load("a.log", [hit(ago(days)) for days in range(70)], partition_by="day")
    assert site.rows(SPREAD.format("access_log")) == [(70, 70)]


def test_rival_runs_share_partitions_and_readers_hold_up_neither(site, dsn, monkeypatch, rewinds):
    monkeypatch.setenv("FASTCLICK_SPAN_BYTES", "1000")
    site.load("first.log", [hit(ago(1))], partition_by="day")
    for n in range(3):
        site.file(f"{n}.log", [hit(ago(days // 6), f"/{n}") for days in range(120)])
    with psycopg.connect(dsn) as reader, ThreadPoolExecutor() as pool:
        reader.execute("select count(*) from access_log")
        list(pool.map(site.load, ["0.log", "1.log", "2.log"]))
    assert (site.rows(SPREAD.format("access_log")), rewinds) == ([(361, 20)], [])


@pytest.mark.parametrize("zone", ["Asia/Tehran", "America/Havana", "America/Santiago"])
def test_days_are_cut_in_the_jobs_zone_also_where_clocks_change_at_midnight(site, zone):
    job = site.file(
        "j.yaml", f"zone: {zone}\noutputs:\n- {{name: t, time: at, columns: {{at: {{type: timestamptz}}}}}}"
    )
    days = [
        datetime(2022, month, day, tzinfo=UTC) for month, day in ((3, 12), (3, 21), (4, 2), (9, 10), (9, 21), (11, 5))
    ]
    times = [day + timedelta(minutes=30 * n) for day in days for n in range(96)]
    site.load("a.ndjson", [record(at=at) for at in times], job=job, partition_by="day")
    stored = site.rows("select at, tableoid::regclass::text from t order by 1")
    assert stored == [(at, f"t_{at.astimezone(ZoneInfo(zone)):%Y%m%d}") for at in times]


def test_a_wild_time_is_rejected_and_can_be_retried(site, cli):
    wild = [hit(datetime(year, 1, 1, tzinfo=UTC)) for year in (1970, 2999)]
    report = site.load("a.log", [hit(ago(1)), *wild, hit(ago(3000))], partition_by="day")
    assert (report.rejected, len(site.rows(PARTITIONS))) == (2, 2)
    assert any("create their partition" in note for note in report.notes)
    site.db.execute("create table old partition of access_log for values from (minvalue) to ('1990-01-01')")
    cli("rejects", "--retry", exit=3)
    assert site.rows("select count(*) from old") == [1]


def test_the_key_takes_in_the_time_and_postbacks_need_none(site):
    lines = [click(1, ago(2)), click(2, ago(1)), click(1, ago(2), country="NL")]
    for name in "ab":
        report = site.load(f"{name}.ndjson", [click(name, ago(1)), *lines], partition_by="day")
        assert any("key now includes the time: (click_id, timestamp)" in note for note in report.notes)
    postbacks = [record(id="1", conversion_value=5), record(id="9", conversion_value=1)]
    report = site.load("p.ndjson", postbacks, job="clicks", on_missing="reject")
    assert (report.rejected, report.outputs["affiliate_clicks"].updated) == (1, 1)
    assert site.rows("select click_id, country, conversion_value from affiliate_clicks order by 1") == [
        ("1", "NL", 5),
        *((id, None, 0) for id in "2ab"),
    ]


def test_one_job_with_clicks_and_their_postbacks(site):
    job = site.file(
        "j.yaml",
        """
outputs:
- {name: t, unless: paid, key: id, time: at, columns: {id: {type: int}, at: {type: timestamptz}}}
- {name: t, where: paid, key: id, on_missing: reject, columns: {id: {type: int}, paid: {type: int}}}
""",
    )
    site.load("a.ndjson", [record(id=1, at=ago(1)), record(id=1, paid=5)], job=job, partition_by="day")
    report = site.load("b.ndjson", [record(id=2, paid=1), record(id=2, at=ago(2)), record(id=1, paid=6)], job=job)
    assert (report.rejected, site.rows("select id, paid from t order by 1")) == (1, [(1, 6), (2, None)])


def test_an_inferred_table_keeps_its_key_and_a_row_with_no_time_is_rejected(site):
    options = {"table": '"Odd ' + "é" * 29 + '"', "key": "id"}
    site.load("a.ndjson", [record(id=1, at=ago(1), n=1), record(id=2, at=ago(2), n=1)], partition_by="day", **options)
    report = site.load("b.ndjson", [record(id=1, at=ago(1), n=2), record(id=3, n=3)], table=options["table"])
    assert report.rejected == 1 and any("rows with no at" in note for note in report.notes)
    assert site.rows(f"select id, n from {options['table']} order by 1") == [(1, 2), (2, 1)]


def test_a_rollup_keeps_its_key(site):
    for name in "ab":
        report = site.load(
            f"{name}.log", [hit(ago(40), size=ord(name)), hit(ago(1))], job="crawl", partition_by="month"
        )
    assert not report.notes
    assert site.rows("select sum(hits), count(*), count(distinct tableoid) from crawl_stats") == [(4, 2, 2)]


def test_keys_are_looked_for_only_in_their_own_partitions(site, dsn):
    site.load("a.ndjson", [click(days, ago(days)) for days in (1, 2, 3)], partition_by="day")
    lines = [click(2, ago(2), country="NL"), click(4, ago(2, 23, 59)), click(5, ago(2, 0))]
    with psycopg.connect(dsn) as other:
        other.execute(f"lock affiliate_clicks_{ago(1):%Y%m%d}, affiliate_clicks_{ago(3):%Y%m%d}")
        counts = site.load("b.ndjson", lines).outputs["affiliate_clicks"]
    assert (counts.inserted, counts.updated) == (2, 1)


def test_a_users_table_gets_partitions_only_when_asked_and_around_its_own(site):
    site.db.execute(
        "create table t (at timestamp, n int check (n > 0)) partition by range (at);"
        " create table t_202403 partition of t for values from ('2024-03-10') to ('2024-03-20')"
    )
    assert site.load("a.ndjson", [record(at="2024-03-01 00:00", n=1)], table="t").rejected == 1
    site.load(
        "b.ndjson", [record(at=f"2024-03-{day} 00:00", n=2) for day in ("09", 10, 20)], table="t", partition_by="month"
    )
    assert site.rows(PARTITIONS) == ["t_202403", "t_202403_2", "t_202403_3"]
    assert site.rows(SPREAD.format("t")) == [(3, 3)]


def test_atomic_and_dry_runs_and_truncation(site):
    site.load("a.log", [hit(ago(1)), hit(ago(2))], partition_by="day", dry_run=True)
    assert site.rows(PARTITIONS) == []
    site.load("a.log", partition_by="day", atomic=True)
    site.db.execute("truncate access_log")
    assert site.load("a.log").records == 2


def test_what_cannot_be_partitioned_is_refused(site):
    site.load("a.log", [hit(ago(1))])
    with pytest.raises(fastclick.UsageError, match="exists and is not partitioned"):
        site.load("b.log", [hit(ago(2))], partition_by="day")
    with pytest.raises(fastclick.UsageError, match="finds no time"):
        site.load("a.ndjson", [record(n=1)], table="t", partition_by="day")
    with pytest.raises(fastclick.UsageError, match="day, month"):
        site.load("b.log", table="u", partition_by="week")
    site.load("b.log", table="u", partition_by="day")
    with pytest.raises(fastclick.UsageError, match="partitioned by day"):
        site.load("a.log", table="u", partition_by="month")
