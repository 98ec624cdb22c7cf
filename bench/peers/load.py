"""load.py TOOL TASK: loads or converts a file as a careful user of that tool would. TASK is JSON."""

import json
import os
import sys

import common


def _send(db, query, task):
    common.duckdb_attach(db, task["dsn"])
    if "before" in task:
        db.execute(f"call postgres_execute('pg', $${task['before']}$$, prepare = false)")
    db.execute(f"insert into pg.{task['table']} ({', '.join(task['columns'])}) {query}")
    if "after" in task:
        db.execute(f"call postgres_execute('pg', $${task['after']}$$, prepare = false)")


def duckdb(task):
    db = common.duckdb_connect(max(1, os.cpu_count() // task["parts"]))
    _send(db, common.duckdb_scan("ndjson", task["path"], task["kinds"]), task)


def duckdb_crawl(task):
    """It is handed the bots' names, and knows that every query in the input is only for tracking."""
    db = common.duckdb_connect()
    db.execute("set timezone = 'UTC'; set preserve_insertion_order = false")
    cube = f"""
        with hits as (
            select make_timestamp(epoch_us(timestamp)) as time, coalesce(bot, '') as bot, status, bytes,
                split_part(split_part(request, ' ', 2), '?', 1) as url
            from ({common.duckdb_scan("combined", task["path"])}) left join '{task["bots"]}' using (user_agent))
        select '', time::date, hour(time), bot, url, unhex(sha256(url)), status, count(*), sum(bytes)::bigint
        from hits group by time::date, hour(time), bot, url, status"""
    _send(db, cube, task)


def duckdb_access(task):
    parts = "string_split(request, ' ')"
    rows = f"""
        select timestamp, client, client, remote_user, parts[1], split_part(parts[2], '?', 1),
            nullif(split_part(parts[2], '?', 2), ''), parts[3], status, bytes, referer, user_agent
        from (select *, {parts} as parts from ({common.duckdb_scan("combined", task["path"])}))"""
    _send(common.duckdb_connect(), rows, task)


def duckdb_adserver(task):
    """It knows the one spelling of the requests."""
    found = r"regexp_extract(request, '/(lg|ck)\.php\?bannerid=(\d+)&zoneid=(\d+)', ['script', 'banner', 'zone'])"
    rows = f"""
        select to_timestamp(hour * 3600), ad.banner::bigint, ad.zone::bigint,
            count_if(ad.script = 'lg')::bigint, count_if(ad.script = 'ck')::bigint
        from (select epoch_ms(timestamp) // 3600000 as hour, {found} as ad
              from ({common.duckdb_scan("combined", task["path"])}))
        group by hour, ad.banner, ad.zone"""
    _send(common.duckdb_connect(), rows, task)


def duckdb_convert(task):
    db = common.duckdb_connect()
    rows = common.duckdb_scan("ndjson", task["path"], task["kinds"])
    if task["format"] == "arrow":
        return _write_arrow(db.execute(rows).to_arrow_reader(16_384), task["output"])
    how = {"parquet": "parquet, compression snappy", "csv": "csv", "ndjson": "json"}[task["format"]]
    db.execute(f"copy ({rows}) to '{task['output']}' (format {how})")


def pyarrow_convert(task):
    _write_arrow(common.arrow_ndjson(task["path"], task["kinds"], use_threads=True), task["output"])


def _write_arrow(batches, path):
    import pyarrow as pa

    with pa.ipc.new_file(path, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def pgpq(task):
    import psycopg
    from pgpq import ArrowToPostgresBinaryEncoder
    from psycopg.copy import QueuedLibpqWriter

    batches = common.arrow_ndjson(task["path"], task["kinds"], use_threads=task["parts"] == 1)
    encoder = ArrowToPostgresBinaryEncoder(batches.schema)
    with psycopg.connect(task["dsn"]) as db, db.cursor() as cursor:
        if "before" in task:
            cursor.execute(task["before"])
        statement = f"copy {task['table']} ({', '.join(task['columns'])}) from stdin (format binary)"
        # The queued writer sends on a thread, so that the server works while the next batch is parsed.
        with cursor.copy(statement, writer=QueuedLibpqWriter(cursor)) as copy:
            copy.write(encoder.write_header())
            for batch in batches:
                copy.write(encoder.write_batch(batch))
            copy.write(encoder.finish())
        if "after" in task:
            cursor.execute(task["after"])


if __name__ == "__main__":
    sys.modules["pandas"] = None  # chdb installs it, and the others would then spend time importing it
    globals()[sys.argv[1]](json.loads(sys.argv[2]))
