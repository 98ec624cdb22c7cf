"""SQL expressions in rules. DuckDB runs them, with no access to files, the network or extensions."""

import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
lazy import duckdb

from fastclick.errors import UsageError

_MEMORY_LIMIT = "256MB"


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def connect(spill_folder: str = "", zone: str = "UTC") -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "memory_limit": _MEMORY_LIMIT,
            "threads": 1,
            "temp_directory": spill_folder,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
    )
    connection.execute("SET GLOBAL TimeZone = ?", [zone])
    connection.execute("SET enable_progress_bar = false; SET enable_external_access = false")
    connection.execute("SET lock_configuration = true")
    return connection


@functools.cache
def _shared(zone: str) -> duckdb.DuckDBPyConnection:
    return connect(zone=zone)


@functools.lru_cache(maxsize=256)
def names_in(expression: str) -> list[str]:
    """The fields and columns that an expression reads."""
    with _shared("UTC").cursor() as cursor:
        ((text,),) = cursor.execute("SELECT json_serialize_sql(?)", [f"SELECT {expression}"]).fetchall()
    tree = json.loads(text)
    if tree["error"]:
        raise UsageError(f"sql: {tree['error_message']}")
    selects = [statement["node"] for statement in tree["statements"]]
    if len(selects) != 1 or len(selects[0].get("select_list", ())) != 1 or selects[0]["from_table"]["type"] != "EMPTY":
        raise UsageError("sql: expected one expression")
    return list({name.lower(): name for name in _references(selects[0]["select_list"])}.values())


def check_expression(expression: str) -> None:
    """Raises UsageError for what is wrong whatever types the fields turn out to have."""
    inputs = dict.fromkeys(names_in(expression), pa.nulls(0))
    try:
        evaluate(expression, inputs, 0, "UTC")
    except UsageError as error:
        if isinstance(error.__cause__, duckdb.CatalogException):
            raise


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for child in node:
            yield from _references(child)
    elif isinstance(node, dict):
        if node.get("class") == "COLUMN_REF":
            yield node["column_names"][0]
        elif node.get("class") == "STAR":
            raise UsageError("sql: name the fields; * is not allowed")
        # JSON's -> parses as a lambda too, but with a constant on its right.
        elif node.get("class") == "LAMBDA" and node["expr"]["class"] != "CONSTANT":
            parameters = set(_references(node["lhs"]))
            yield from (name for name in _references(node["expr"]) if name not in parameters)
        else:
            yield from _references(list(node.values()))


def evaluate(expression: str, inputs: Mapping[str, pa.Array], rows: int, zone: str) -> pa.StructArray:
    """Each row's result as the only field of a struct, which is itself NULL where the expression fails."""
    table = pa.table(dict(inputs) or {"_": pa.nulls(rows, pa.int8())})
    try:
        with _shared(zone).cursor() as cursor:
            cursor.register("input", table)
            result = cursor.sql(f"SELECT TRY(struct_pack(value := ({expression}\n))) FROM input").to_arrow_table()
    except duckdb.Error as error:
        explanation = " ".join(str(error).partition("\n\n")[0].splitlines()[:2]).partition("Candidate")[0]
        raise UsageError(f"sql: {explanation.strip()}") from error
    return result.column(0).combine_chunks()
