"""`fastclick generate`: synthetic logs."""

import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from fastclick.errors import FastclickError, UsageError
lazy from fastclick.generate import access_log, clicks

Kind = StrEnum("Kind", "ndjson json xml csv combined")
Ids = StrEnum("Ids", "increasing random")
SUFFIXES = {f".{kind}": kind for kind in Kind} | {".jsonl": Kind.ndjson, ".log": Kind.combined}


def generate(
    rows: Annotated[int, Option("--rows", "-n", min=0, max=10**12, help="How many records.")] = 1_000_000,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Else stdout.")] = None,
    format: Annotated[Kind | None, Option(help="Clicks, or a combined access log. Else by the file's name.")] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same bytes.")] = 0,
    start: Annotated[int, Option(min=0, max=10**12, help="The first record's number: sets ids and times.")] = 0,
    ids: Annotated[Ids, Option(help="Clicks: the order of ids.")] = Ids.increasing,
    repeats: Annotated[float, Option(min=0, max=1, help="Clicks: the share that repeat an earlier id.")] = 0,
    paths: Annotated[int, Option(min=1, max=10**6, help="Access logs: distinct paths.")] = 5000,
    agents: Annotated[int, Option(min=1, max=10**6, help="Access logs: distinct user agents.")] = 240,
    distinct_urls: Annotated[bool, Option("--distinct-urls", help="Access logs: no URL twice.")] = False,
) -> None:
    """Write synthetic clicks or access logs."""
    output = None if output == Path("-") else output
    format = format or (SUFFIXES.get(output.suffix.lower()) if output else Kind.ndjson)
    if format is None:
        raise UsageError(f"the name {output} does not tell the format: pass --format")
    if format == Kind.combined:
        pieces = access_log(rows, paths=paths, agents=agents, distinct_urls=distinct_urls, start=start, seed=seed)
    else:
        pieces = clicks(rows, format, random_ids=ids == Ids.random, start=start, repeats=repeats, seed=seed)
    if output:
        write_file(output, pieces)
    else:
        sys.stdout.buffer.writelines(pieces)


def write_file(path: Path, pieces: Iterable[bytes]) -> None:
    try:
        with path.open("wb") as file:
            file.writelines(pieces)
    except OSError as error:
        raise FastclickError(f"cannot write {path}: {error.strerror}") from error
