"""parse.py TOOL TASK: reads a file into Arrow batches, and prints how long that took. TASK is JSON.

A small file is read first, so that imports and start-up stay out of the time. With `output` in the task, the batches
are saved instead, for comparing.
"""

import json
import sys
import time

import common
import pyarrow as pa

CLICKHOUSE_TYPES = {"text": "String", "timestamptz": "DateTime64(6, 'UTC')", "numeric(18,6)": "Decimal(18, 6)"}


def fastclick(task):
    if task["format"] == "releases":
        return _fastclick_releases(task["path"])
    from fastclick import read

    return read(task["path"])


def _fastclick_releases(path):
    """`read` gives one output, so this goes a layer lower to get them all in one pass."""
    from fastclick import jobs, reading, sources
    from fastclick.options import Options

    options = Options.of(job="discogs")
    for block in reading.read_source(
        sources.find([path])[0], jobs.Binder(options, None), jobs.reading_options(options)
    ):
        for output, rows in zip(block.binding.outputs, block.batch.rows, strict=True):
            if len(rows.records):
                names = [column.name for column in output.columns]
                yield pa.record_batch(rows.columns, names, metadata={"table": output.name})


def duckdb(task):
    db = common.duckdb_connect(threads=1)
    yield from db.execute(common.duckdb_scan(task["format"], task["path"], task["kinds"])).to_arrow_reader(16_384)


def pyarrow(task):
    if task["format"] == "ndjson":
        return common.arrow_ndjson(task["path"], task["kinds"], use_threads=False)
    from pyarrow import csv

    converting = csv.ConvertOptions(column_types=common.arrow_schema(task["kinds"]))
    return csv.open_csv(task["path"], csv.ReadOptions(use_threads=False), convert_options=converting)


def clickhouse(task):
    """Timed without writing Arrow at all: it only fills its own columns."""
    import chdb

    structure = ", ".join(f"{name} {CLICKHOUSE_TYPES[kind]}" for name, kind in task["kinds"].items())
    format = {"ndjson": "JSONEachRow", "csv": "CSVWithNames"}[task["format"]]
    query = f"""select * from file('{task["path"]}', {format}, $${structure}$$)
        settings max_threads = 1, input_format_parallel_parsing = 0, date_time_input_format = 'best_effort'"""
    if "output" in task:
        return pa.ipc.open_stream(chdb.query(query, "ArrowStream").bytes())
    chdb.query(query, "Null")
    return []


def expat(task):
    """With no handlers: it only checks that the file is well formed."""
    from xml.parsers.expat import ParserCreate

    parser = ParserCreate()
    with open(task["path"], "rb") as file:
        while piece := file.read(1 << 16):
            parser.Parse(piece)
    parser.Parse(b"", True)
    return []


def lxml(task):
    from lxml_releases import read_releases

    return read_releases(task["path"])


def _save(batches, folder):
    """An Arrow stream for each table."""
    writers = {}
    for batch in batches:
        table = (batch.schema.metadata or {}).get(b"table", b"rows").decode()
        if table not in writers:
            writers[table] = pa.ipc.new_stream(f"{folder}/{table}", batch.schema)
        writers[table].write_batch(batch)
    for writer in writers.values():
        writer.close()


def main(name, task):
    tool = {tool.__name__: tool for tool in (fastclick, duckdb, pyarrow, clickhouse, expat, lxml)}[name]
    if "output" in task:
        return _save(tool(task), task["output"])
    for path in (task["warm_up"], task["path"]):
        started = time.perf_counter()
        for _ in tool(task | {"path": path}):
            pass
    print("seconds", time.perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
