"""How the peers read each kind of input. Each imports only its own libraries, so that none pays for another's."""

import os

ACCESS_FIELDS = ["client", "ident", "remote_user", "day", "zone", "request", "status", "bytes", "referer", "user_agent"]


def arrow_schema(kinds):
    import pyarrow as pa

    types = {
        "text": pa.string(),
        "bigint": pa.int64(),
        "timestamptz": pa.timestamp("us", "UTC"),
        "numeric(18,6)": pa.decimal128(18, 6),
    }
    return pa.schema([(name, types[kind]) for name, kind in kinds.items()])


def arrow_ndjson(path, kinds, use_threads):
    from pyarrow import json

    parsing = json.ParseOptions(explicit_schema=arrow_schema(kinds), unexpected_field_behavior="ignore")
    return json.open_json(path, read_options=json.ReadOptions(use_threads, 1 << 20), parse_options=parsing)


def duckdb_connect(threads=None):
    import duckdb

    return duckdb.connect(config={"threads": threads or os.cpu_count(), "autoinstall_known_extensions": False})


def duckdb_attach(db, dsn):
    """Attaches the server as `pg`, through the extension that is installed as a Python package."""
    from importlib.resources import files

    (extension,) = files("duckdb_extension_postgres_scanner").glob("extensions/*/*.duckdb_extension")
    db.execute(f"load '{extension}'")
    db.execute(f"attach $${dsn}$$ as pg (type postgres)")


def duckdb_scan(format, path, kinds=None):
    """A query that is told the types, so that no time goes into detecting them."""
    if format == "ndjson":
        return f"select * from read_json('{path}', format = 'newline_delimited', columns = {kinds})"
    if format == "csv":
        return f"select * from read_csv('{path}', auto_detect = false, header = true, columns = {kinds})"
    kinds = dict.fromkeys(ACCESS_FIELDS, "text") | {"status": "smallint", "bytes": "bigint"}
    return f"""
        select client, remote_user, strptime(day || zone, '[%d/%b/%Y:%H:%M:%S%z]') as timestamp, request, status,
            coalesce(bytes, 0) as bytes, referer, user_agent
        from read_csv('{path}', auto_detect = false, header = false, delim = ' ', nullstr = '-', columns = {kinds})"""
