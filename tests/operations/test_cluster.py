"""A real Dask scheduler and two worker processes, all on loopback."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psycopg
import pytest
from backfill_logs import ago, click, hit, record
from psycopg.conninfo import make_conninfo

import fastclick
from fastclick.files import cluster as cluster_files
from fastclick.files.convert import convert
from fastclick.options import Options

pytest.importorskip("distributed")

JOB = """
outputs:
- {name: events, columns: {n: {type: int}, page: {type: text}}}
- name: pages
  key: page
  columns: {page: {type: text}, hits: {combine: count}, total: {from: n, type: int, combine: sum}}
- {name: latest, key: page, newest: n, columns: {page: {type: text}, n: {type: int}}}
"""


class Dask:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.file = folder / "scheduler.json"
        self.start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        self.workers = [self.start_worker() for _ in range(2)]

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        env = os.environ | {"FASTCLICK_SPAN_BYTES": "4000", "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen([*command, "--scheduler-file", self.file], env=env, stdout=log, stderr=log)
        self.processes.append(process)
        return process

    def start_worker(self):
        return self.start("worker", "--no-nanny", "--nthreads", "1", "--dashboard-address", "127.0.0.1:0")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait(self):
        deadline = time.monotonic() + 90
        while self.log.count("Registered to") < 2:
            assert time.monotonic() < deadline, self.log
            time.sleep(0.1)
        self.address = json.loads(self.file.read_text())["address"]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    started = Dask(tmp_path_factory.mktemp("dask"))
    try:
        started.wait()
        yield started
    finally:
        for process in started.processes:
            process.kill()
            process.wait()


def write_events(site):
    (site.folder / "in").mkdir()
    for file in range(4):
        lines = [record(n=n, page=f"p{n % 9}") for n in range(file, 2000, 4)]
        site.file(f"in/{file}.ndjson", [*lines[:99], record(n="bad", page="p"), *lines[99:]])
    return site.file("job.yaml", JOB)


def converted(folder, sources, name, **options):
    rejects = []
    report = convert(sources, str(folder / name / "{name}.csv"), Options.of(**options), rejects.append)
    files = {path.name: path.read_text() for path in (folder / name).glob("*")}
    return files, rejects, replace(report, seconds=0, notes=[])


def test_convert_gives_the_files_and_the_report_of_one_machine(site, dask):
    job = write_events(site)
    site.file("in/empty.ndjson", [])
    site.file("in/9.ndjson", [record(page=7, n=1.5, late="x")])
    for number, options in enumerate([{"job": job}, {}, {"key": "page", "on_conflict": "reject"}]):
        alone = converted(site.folder, [site.folder / "in"], f"alone{number}", **options)
        assert converted(site.folder, [site.folder / "in"], f"spread{number}", cluster=dask.address, **options) == alone
        assert alone[0] and alone[2].records == 2005
    assert not list(site.folder.rglob(".fastclick-*"))


def test_workers_add_up_a_rollup_across_blocks(site, dask):
    lines = [hit(ago(1, n % 3), f"/{n % 11}" + "x" * 2000) for n in range(5000)]
    sources = [site.file("a.log", lines), site.file("b.log", lines[:7])]
    alone = converted(site.folder, sources, "alone", job="crawl")
    assert converted(site.folder, sources, "spread", job="crawl", cluster=dask.address) == alone
    part = cluster_files._write_part(str(sources[0]), str(sources[0]), Options.of(job="crawl"), site.folder)
    assert part.path.stat().st_size < 2 * 33 * 2000


def test_the_first_file_fixes_an_inferred_table_and_a_bad_file_fails_alone(site, dask, cli):
    files = [site.file("a.ndjson", [record(n=1)]), site.file("b.ndjson", [record(n="x", m=2)]), site.file("c", "\0\1")]
    report = json.loads(cli("load", *files, "--table", "t", "--cluster", dask.address, "--json", exit=1).stdout)
    assert [file["status"] for file in report["files"]] == ["loaded", "loaded", "failed"]
    assert site.rows("select * from t order by 1") == [(1, None), (None, {"n": "x", "m": 2})]


def test_order_must_not_decide(site, dask):
    site.file("a.ndjson", [click(1, ago(1))])
    for options, message in [
        ({}, "--newest"),
        ({"on_conflict": "skip"}, "first record"),
        ({"newest": "timestamp", "atomic": True}, "--atomic"),
    ]:
        with pytest.raises(fastclick.UsageError, match=message):
            site.load("a.ndjson", cluster=dask.address, **options)
    assert site.rows("select to_regclass('affiliate_clicks')") == [None]


def test_partitions_and_deferred_indexes(site, dask):
    site.load("first.log", [hit(ago(1))], partition_by="day")
    site.db.execute("create index paths on access_log (path)")
    before = site.rows("select 'paths'::regclass::oid")
    files = [site.file(f"{n}.log", [hit(ago(days), f"/{n}") for days in range(5)]) for n in range(3)]
    fastclick.load(files, site.dsn, cluster=dask.address, defer_indexes=True)
    assert site.rows("select count(*), count(distinct tableoid) from access_log") == [(16, 5)]
    assert site.rows("select 'paths'::regclass::oid") != before


def test_a_worker_killed_mid_file_changes_neither_tables_nor_counts(site, dask):
    job, tables = write_events(site), ("events", "pages", "latest")
    alone = site.load("in", job=job)
    expected = [site.rows(f"select * from {table} order by 1, 2") for table in tables]
    site.db.execute("truncate events, pages, latest; delete from fastclick.runs")
    site.db.execute("""
        create function gate() returns trigger language plpgsql as
            'begin perform pg_advisory_xact_lock_shared(1); return new; end';
        create trigger gate before insert on events for each row when (new.n > 1500) execute function gate()
    """)
    with ThreadPoolExecutor() as pool, psycopg.connect(site.dsn) as gate:
        gate.execute("select pg_advisory_xact_lock(1)")
        secret = make_conninfo(site.dsn, password="not-to-be-seen")
        loading = pool.submit(site.load, "in", job=job, cluster=dask.address, dsn=secret)
        site.wait_until("select count(*) = 2 from pg_locks where locktype = 'advisory' and objid = 1 and not granted")
        job.unlink()
        dask.workers.pop().kill()
    report = loading.result()
    assert [site.rows(f"select * from {table} order by 1, 2") for table in tables] == expected
    assert (report.files, report.records, report.rejected) == (alone.files, 2004, 4)
    assert report.outputs["events"] == alone.outputs["events"] and report.outputs["pages"].inserted == 9
    assert site.rows("select id, status, records, tables from fastclick.runs") == [
        (report.run, "ok_with_rejects", 2004, sorted(f"public.{table}" for table in tables))
    ]
    assert site.rows("select run from fastclick.rejects") == [report.run] * 4
    assert "Remove worker" in dask.log and "not-to-be-seen" not in dask.log + repr(report)
