"""Compares the builders and binary COPY with the server's own text input."""

import numpy as np

from fastclick import _core
from fastclick.plan import Pick, Spelling
from fastclick.postgres import wire
from fastclick.types import parse_type

REFUSED = "refused"


def converted(values, type, *, exact=False, rescue=False, guessed=False, **spelling):
    type = parse_type(type) if isinstance(type, str) else type
    pick = Pick("value", ("value",), type, rescue=rescue, exact=exact, guessed=guessed)
    result = _core.convert(values, pick, Spelling(**spelling))
    result.columns[0].validate(full=True)
    return result


def one(value, type, **options):
    """The value as Python has it, or the reason for refusing it."""
    result = converted([value], type, **options)
    return result.faults[0].reason if result.faults else result.columns[0][0].as_py()


def copy_into(db, table, columns, types, rows=None, fills=None):
    with wire.Copy(db) as copy:
        copy.send(table, _core.CopyEncoder(columns, types, rows, fills))


def ours(db, values, type, **options):
    """Each value as the server prints it after binary COPY."""
    type = parse_type(type) if isinstance(type, str) else type
    result = converted(values, type, **options)
    numbers = converted([str(i) for i in range(len(values))], "integer").columns[0]
    db.execute(f"drop table if exists ours; create temporary table ours (n integer, value {type.sql})")
    copy_into(db, "ours", [numbers, result.columns[0]], [parse_type("integer"), type])
    stored = [row[0] for row in db.execute(f"select {printed('value')} from ours order by n")]
    for fault in result.faults:
        assert stored[fault.row] is None
        stored[fault.row] = REFUSED
    return stored


def printed(value):
    return f"case when {value} is not null then format('%s', {value}) end"


def theirs(db, texts, sql):
    """The same after the server's text input, which a PL/pgSQL assignment uses as COPY does."""
    db.execute(f"""
        create or replace function pg_temp.stored(written text) returns text language plpgsql as $$
        declare value {sql};
        begin
            value := written;
            return {printed("value")};
        exception when others then return '{REFUSED}';
        end $$""")
    query = "select pg_temp.stored(t) from unnest(%s::text[]) with ordinality u(t, n) order by n"
    return [row[0] for row in db.execute(query, [list(texts)])]


def differences(db, texts, type, **options):
    sql = type if isinstance(type, str) else type.sql
    pairs = zip(texts, ours(db, texts, type, **options), theirs(db, texts, sql), strict=True)
    return [(text, mine, server) for text, mine, server in pairs if mine != server]


def mutations(rng, texts, alphabet, count):
    """Valid texts with a character or two added, changed or dropped."""
    for _ in range(count):
        text = list(rng.choice(texts))
        for _ in range(rng.randint(1, 2)):
            at = rng.randint(0, len(text))
            text[at : at + rng.randint(0, 1)] = rng.choice(["", rng.choice(alphabet), rng.choice(alphabet)])
        if "".join(text).strip():
            yield "".join(text)


def indexes(*rows):
    return np.array(rows, np.int32)
