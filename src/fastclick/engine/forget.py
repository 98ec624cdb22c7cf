"""Drops the history of files or of whole tables, so that their records can load again."""

import os
from collections.abc import Sequence
from contextlib import closing

from fastclick import jobs, sources
from fastclick.engine.fingerprint import Likeness
from fastclick.engine.identity import compare_all
from fastclick.engine.survey import Surveyed
from fastclick.errors import FastclickError, InputError, UsageError
from fastclick.options import Options, Reading
from fastclick.postgres import ledger, schema, targets
from fastclick.postgres.connection import Connection, connect, friendly_errors, storable, transaction

_LOADED = (Likeness.SAME, Likeness.CONTINUES)


def forget(patterns: Sequence[str], dsn: str | None, options: Options) -> dict[str, int]:
    """Returns the number of files forgotten for each table. The rows stay."""
    tables = jobs.tables_of(options)
    if not patterns and not tables:
        raise UsageError("name the files to forget, or a table with --table or --job")
    settings = ledger.settings_of(options.rules.set)
    with friendly_errors(), connect(dsn) as connection:
        if not schema.exists(connection):
            raise FastclickError("nothing has been loaded into this database")
        ids = None
        if patterns:
            reading = jobs.reading_options(options)
            ids = [each for pattern in patterns for each in _entries(connection, pattern, settings, reading)]
        with transaction(connection):
            forgotten = targets.forget(connection, tables, ids, settings if patterns or options.rules.set else None)
    if not forgotten:
        raise FastclickError("the ledger has no such history; `fastclick status --files` lists what it has")
    return forgotten


def _entries(connection: Connection, pattern: str, settings: str, reading: Reading) -> list[str]:
    """A file is known by its content. If that is gone or edited, what was last loaded from its path is meant."""
    found = sources.find([pattern], missing_ok=True)
    if not found:
        path = pattern if "://" in pattern else os.path.abspath(pattern)
        return ledger.latest_at(connection, settings, storable(connection, path))
    ids = []
    for source in found:
        path, same = storable(connection, source.path), []
        try:
            with closing(Surveyed(source, reading, lambda: None)) as file:
                keys = ledger.Keys(file.first_digest, file.sequel, file.opening, path)
                entries = ledger.find_entries(connection, settings, [keys])
                same = [id for id, likeness in compare_all(file, entries, lambda: None).items() if likeness in _LOADED]
                edited = {entry.id for entry in entries if entry.head == file.first_digest}
        except InputError as error:
            raise InputError(f"{source.path}: {error.message}") from None
        ids += same or [id for id in ledger.latest_at(connection, settings, path) if id in edited]
    return ids
