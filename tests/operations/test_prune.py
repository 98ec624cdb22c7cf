import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from backfill_logs import ago, hit, record

import fastclick
from fastclick.engine.prune import Ages, TablePruned, prune
from fastclick.options import Options
from fastclick.postgres import retention

CRAWL = "select project, current_date - date, hour, hits, bytes from crawl_stats order by 1, 2 desc, 3"


@pytest.fixture
def run(dsn):
    """Ages are in days."""

    def run(**given):
        ages = {name: timedelta(given.pop(name)) for name in Ages._fields if name in given}
        return prune(dsn, Options.of(**given), Ages(**ages))

    return run


def test_the_command_folds_and_deletes_once_and_the_file_stays_loaded(site, cli):
    site.load("a.log", [hit(ago(days, hour)) for days in (5, 100, 500) for hour in (0, 13, 14)], job="crawl")
    before = site.rows(CRAWL)
    command = "prune", "--job", "crawl", "--daily-after", "90d", "--delete-after", "400d", "--json"
    expected = {"public.crawl_stats": {"deleted": 3, "partitions": 0, "folded": 2}}
    assert json.loads(cli(*command, "--dry-run").stdout)["tables"] == expected
    assert site.rows(CRAWL) == before
    assert json.loads(cli(*command).stdout)["tables"] == expected
    assert site.load("a.log", job="crawl").records == 0
    assert site.rows(CRAWL) == [("", 100, 0, 3, 30), *before[-3:]]
    assert site.rows("select folded_before from fastclick.targets") == [ago(90, 0)]
    assert "give an age" in cli("prune", "--job", "crawl", exit=2).stderr


def test_set_picks_the_rows(site, run):
    for project in ("a", "it's"):
        site.load("a.log", [hit(ago(9, 3)), hit(ago(99))], job="crawl", set={"project": project})
    run(job="crawl", set={"Project": "it's"}, daily=1, delete=50)
    assert site.rows(CRAWL) == [("a", 99, 10, 1, 10), ("a", 9, 3, 1, 10), ("it's", 9, 0, 1, 10)]
    with pytest.raises(fastclick.UsageError, match="no such column"):
        run(job="crawl", set={"site": "a"}, delete=1)


def test_the_ad_servers_hours(site, run):
    site.load("a.log", [hit(ago(9, hour), "/lg.php?bannerid=1&zoneid=2") for hour in (0, 5, 23)], job="adserver")
    assert run(job="adserver", daily=2).tables == {"public.ad_stats": TablePruned(folded=2)}
    assert site.rows("select interval_start, impressions from ad_stats") == [(ago(9, 0), 3)]


def test_a_users_rollup_in_its_zone(site, run):
    job = site.file(
        "j.yaml",
        """
zone: Asia/Kolkata
outputs:
- name: t
  key: [hour, page]
  time: hour
  columns:
    hour: {from: at, apply: {truncate_time: hour}}
    page: {type: text}
    title: {type: text}
    low: {from: n, type: int, combine: min}
    high: {from: n, type: int, combine: max}
    total: {from: n, type: "numeric(9,2)", combine: sum}
""",
    )
    lines = [
        record(at=ago(9, hour), page="p", title=title, n=hour)
        for hour, title in ((9, "b"), (1, None), (2, "a"), (19, "c"))
    ]
    site.load("a.ndjson", lines, job=job)
    run(job=job, daily=2)
    assert site.rows("select hour, title, low, high, total from t order by 1") == [
        (ago(10, 18, 30), "a", 1, 9, 12),
        (ago(9, 18, 30), "c", 19, 19, 19),
    ]
    site.db.execute("alter table t add revenue numeric")
    with pytest.raises(fastclick.UsageError, match="how revenue combines"):
        run(job=job, daily=2, delete=1)
    assert site.rows("select count(*) from t") == [2]


def test_whole_partitions_are_dropped_and_the_rest_deleted(site, run):
    site.load("a.log", [hit(ago(days)) for days in range(130)], partition_by="month")
    months = len({(ago(days).year, ago(days).month) for days in range(41, 130)} - {(ago(40).year, ago(40).month)})
    for dry_run in (True, False):
        assert run(table="access_log", delete=40, dry_run=dry_run).tables["public.access_log"] == TablePruned(
            89, months
        )
    assert site.rows("select min(timestamp), count(*) from access_log") == [(ago(40), 41)]


def test_a_partition_that_something_depends_on_is_emptied_instead(site, run):
    site.load("a.log", [hit(ago(8)), hit(ago(9))], partition_by="day")
    site.db.execute(f"create view kept as select * from access_log_{ago(9):%Y%m%d}")
    assert run(job="access", delete=1).tables["public.access_log"] == TablePruned(2, 1)


@pytest.mark.parametrize("partition_by", [None, "day"])
def test_an_emptied_table_keeps_its_history_until_it_is_truncated(site, run, partition_by):
    site.load("a.log", [hit(ago(9))], partition_by=partition_by)
    run(job="access", delete=1)
    site.db.execute("vacuum full access_log")
    assert site.load("a.log").records == 0
    site.load("b.log", [hit(ago(8))])
    site.db.execute("truncate access_log")
    assert site.load("a.log").records == 1


def test_children_go_with_their_parents_in_batches(site, run, monkeypatch):
    monkeypatch.setattr(retention, "FEWEST_PAGES", 1)
    monkeypatch.setattr(retention, "BATCH_PAGES", 1)
    job = site.file(
        "j.yaml",
        """
outputs:
- {name: orders, key: id, time: at, columns: {id: {type: int}, at: {type: timestamptz}}}
- {name: items, parent: orders, each: items, key: [order_id, n], columns: {order_id: /id, n: $index}}
""",
    )
    site.load("a.ndjson", [record(id=n, at=ago(n % 10), items=[1, 2]) for n in range(1000)], job=job)
    site.db.execute("alter table items add foreign key (order_id) references orders")
    for dry_run in (True, False):
        done = run(job=job, delete=3, dry_run=dry_run)
        assert done.tables == {"public.orders": TablePruned(600), "public.items": TablePruned(1200)}
    assert site.rows("select count(*), max(order_id % 10) from items") == [(800, 3)]


def test_rejects_and_runs_expire_only_by_their_own_ages(site, run):
    for table in "ab":
        site.load("a.log", [hit(ago(1)), hit(ago(1)), "junk\n"], table=table)
    site.db.execute("""
        update fastclick.rejects set rejected_at = now() - interval '9 days';
        update fastclick.runs set ended_at = now() - interval '9 days'
    """)
    left = "select (select count(*) from fastclick.rejects), count(*) from fastclick.runs"
    run(table="a", delete=5, rejects=10, runs=10)
    assert (run(rejects=5, runs=5, dry_run=True).rejects, site.rows(left)) == (2, [(2, 2)])
    run(table="a", rejects=5)
    assert site.rows(left) == [(1, 2)]
    assert (run(runs=5).runs, site.rows(left)) == (2, [(1, 0)])
    assert site.load("a.log", table="a").records == 0


def test_mistakes_change_nothing(site, run):
    site.load("a.log", [hit(ago(9))])
    for options, message in [
        ({"delete": 1}, "--job or --table"),
        ({"job": "access", "delete": 1, "daily": 1}, "rollup"),
    ]:
        with pytest.raises(fastclick.UsageError, match=message):
            run(**options)
    assert run(job="access", delete=999_999 * 7).tables["public.access_log"].deleted == 0
    assert site.rows("select count(*) from access_log") == [1]


@pytest.mark.parametrize("partition_by", [None, "day"])
def test_no_hit_is_lost_beside_a_running_load(site, run, monkeypatch, partition_by):
    monkeypatch.setenv("FASTCLICK_SPAN_BYTES", "3000")
    site.load("first.log", [hit(ago(9))], job="crawl", partition_by=partition_by)
    lines = [hit(ago(9 if n % 50 else 99, n % 5), f"/{n % 7}") for n in range(2000)]
    folded = 0
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(site.load, "a.log", lines, job="crawl", max_rate=2000, workers=3)
        while not loading.done():
            folded += run(job="crawl", daily=2, delete=50).tables["public.crawl_stats"].folded
    assert (loading.result().records, loading.result().rejected) == (2000, 0) and folded > 1
    assert site.rows("select sum(hits) from crawl_stats where date > current_date - 50") == [1961]
