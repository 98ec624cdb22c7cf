"""load.py TOOL TASK: loads or converts a file as a careful user of that tool would. TASK is JSON."""

import json
import os
import sys

import common


def _send(db, query, task):
    common.duckdb_attach(db, task["dsn"])
    if "before" in task:
        db.execute(f"call postgres_execute('pg', $${task['before']}$$)")
    db.execute(f"insert into pg.{task['table']} ({', '.join(task['columns'])}) {query}")
    if "after" in task:
        db.execute(f"call postgres_execute('pg', $${task['after']}$$)")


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


def duckdb_parquet(task):
    db = common.duckdb_connect()
    rows = common.duckdb_scan("ndjson", task["path"], task["kinds"])
    db.execute(f"copy ({rows}) to '{task['output']}' (format parquet, compression {task['compression']})")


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
    tools = {tool.__name__: tool for tool in (duckdb, duckdb_crawl, duckdb_parquet, pgpq)}
    tools[sys.argv[1]](json.loads(sys.argv[2]))
