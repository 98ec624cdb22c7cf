"""Whatever is done to a load, it ends with the rows of a clean one. FASTCLICK_FAULTS sets the faults per job."""

import gzip
import json
import os
import random
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest
from engine_logs import click, hit
from fault_proxy import DROPS, Proxy
from psycopg.conninfo import conninfo_to_dict, make_conninfo

FAULTS = int(os.environ.get("FASTCLICK_FAULTS", 8))
KINDS = ("kill -9", "killed backends", "server crash", "rival run", *DROPS)
TABLES = {"access": "access_log", "clicks": "affiliate_clicks", "crawl": "crawl_stats"}
FILES, RECORDS = 120, 60_000


def write_logs(write, job, generator):
    """One large file, one compressed and many small ones, with a few bad records."""

    def record(n):
        if n % 997 == 996:
            return b"{broken\n"
        if job == "clicks":
            return click(generator.randrange(20_000), **{generator.choice(["country", "campaign_id", "sub"]): str(n)})
        return hit(f"/p{generator.randrange(3000)}", size=n)

    records = [record(n) for n in range(RECORDS)]
    third, step = RECORDS // 3, RECORDS // 3 // FILES + 1
    write("logs/a.log", b"".join(records[:third]))
    write("logs/b.gz", gzip.compress(b"".join(records[third : 2 * third])))
    for start in range(2 * third, RECORDS, step):
        write(f"logs/c{start}.log", b"".join(records[start : start + step]).removeprefix(b"{broken\n"))


class Siege:
    def __init__(self, server, proxy, start, generator):
        self.server, self.proxy, self.start, self.generator = server, proxy, start, generator
        self.landed = Counter()
        self.loads = []

    def sql(self, query):
        with psycopg.connect(self.server.dsn, autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None

    def loading(self):
        return any(load.poll() is None for load in self.loads)

    def wait_for_progress(self):
        with psycopg.connect(self.server.dsn, autocommit=True) as connection:
            seen = set()
            while self.loading() and len(seen) < 2:
                with suppress(psycopg.errors.UndefinedTable):
                    seen.add(connection.execute("select sum(spans) from fastclick.runs").fetchone())
                time.sleep(0.005)
        time.sleep(self.generator.random() * 0.02)

    def load_under_fire(self):
        """Returns the reports of the runs that were not killed."""
        self.loads, undisturbed = [self.start()], True
        while True:
            self.wait_for_progress()
            if not self.loading():
                break
            if self.landed.total() < FAULTS:
                kind = min(KINDS, key=lambda kind: self.landed[kind] + 2 * self.generator.random())
                self.landed[kind] += self.strike(kind)
                undisturbed &= kind not in ("kill -9", "rival run")
        reports = []
        while self.loads:
            out, err = (load := self.loads.pop(0)).communicate()
            if load.returncode == 1 and json.loads(out)["run"] is None and b"connection" in err:
                # A server that is away when a load starts is not waited for. The user runs the command again.
                self.loads.append(self.start())
                continue
            assert load.returncode in (0, 3) and b"Traceback" not in err, err.decode()
            reports.append(json.loads(out))
        return reports[0] if undisturbed else None

    def strike(self, kind):
        """Whether it landed on a load that was still running."""
        if kind == "kill -9":
            victim = self.loads.pop(self.generator.randrange(len(self.loads)))
            landed = victim.poll() is None
            victim.kill()
            victim.communicate()
            self.loads.append(self.start())
            return landed
        if kind == "rival run":
            room = sum(load.poll() is None for load in self.loads) < 3
            self.loads += [self.start()] if room else []
            return room
        if kind == "killed backends":
            victims = "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'fastclick'"
            return bool(self.sql(f"{victims} and random() < 0.7"))
        if kind == "server crash":
            self.server.stop("immediate")
            landed = self.loading()
            self.server.start()
            return landed
        self.proxy.arm(kind)
        while not self.proxy.dropped.wait(0.01) and self.loading():
            pass
        self.proxy.drop = None
        return self.proxy.dropped.is_set()


@pytest.mark.parametrize("job", TABLES)
def test_faults_change_nothing(own_server, cli, write, job):
    generator = random.Random(job)
    write_logs(write, job, generator)
    target = conninfo_to_dict(own_server.start())
    sockets = Path(target["host"])
    through = make_conninfo(own_server.dsn, port=6543)

    def start():
        # A pace keeps a rollup's spans small too, and a fast machine from finishing between two faults.
        # Without one, the clicks' scattered keys go in sorted spans.
        pace = [] if job == "clicks" and generator.random() < 0.5 else ["--max-rate", 40_000]
        arguments = ["--job", job, "--dsn", through, "--workers", generator.randint(1, 4), *pace, "--json"]
        sizes = {"FASTCLICK_SPAN_BYTES": "40000", "FASTCLICK_SORTED_BYTES": "200000"}
        return cli.start("load", "logs", *arguments, env=sizes)

    with closing(Proxy(sockets / ".s.PGSQL.6543", sockets / f".s.PGSQL.{target.get('port', 5432)}")) as proxy:
        siege = Siege(own_server, proxy, start, generator)
        # A crash of the server alone loses the same commits either way, and recovery need not wait for the disk.
        siege.sql("alter system set fsync = off")
        siege.sql("select pg_reload_conf()")
        stored = (
            f"select (select md5(string_agg(t::text, '' order by t::text)) from {TABLES[job]} t),"
            " (select array_agg((path, line)::text order by path, line) from fastclick.rejects)"
        )
        clean = json.loads(cli("load", "logs", "--job", job, "--dsn", through, "--json", exit=3).stdout)
        expected = siege.sql(stored)
        while siege.landed.total() < FAULTS:
            siege.sql(f"drop schema fastclick cascade; drop table {TABLES[job]}")
            report = siege.load_under_fire()
            assert siege.sql(stored) == expected, siege.landed
            assert siege.sql("select sum(records) from fastclick.runs") == [(clean["records"],)]
            assert report is None or report["files"] == clean["files"]
    print(f"\n{job}: {siege.landed.total()} faults: {dict(siege.landed)}")
