"""The merge rules, as SQL over staged rows. This is the only place that says what a record does to a stored row.

Each function gives PL/pgSQL for the rows of round `r` whose records lie from `lo` up to `hi`; program.py runs them.
"""

from collections.abc import Sequence

from fastclick.postgres import postbacks
from fastclick.postgres.connection import literal
from fastclick.postgres.destination import Destination, Field
from fastclick.postgres.routing import Lane

COUNTS = ("inserted", "updated", "superseded", "deleted")
REFUSALS = "pg_temp.fastclick_refusals"
OWN_REFUSAL = "P0FC1"  # the SQLSTATE of a record that --on-missing or --on-conflict refuses
IN_BLOCK = "s.record >= lo AND s.record < hi"
_IN_ROUND = f"s.round = r AND {IN_BLOCK}"
# The kinds that max() takes.
_ORDERED = ("int2", "int4", "int8", "float4", "float8", "numeric", "date", "timestamp", "timestamptz", "text")


def can_fold(lane: Lane) -> bool:
    """Whether a key's later rows may be reduced to one. That spares a much-repeated key a row version for each."""
    first = lane.members[0]
    newest_folds = first.newest is None or (first.on_conflict == "update" and first.newest.wire_type.kind in _ORDERED)
    merges = first.output.mode == "merge" and first.updates and not first.defers
    return len(lane.members) == 1 and merges and first.plain and newest_folds


def round_statements(destination: Destination, children: Sequence[Destination], fold: bool) -> list[str]:
    if not destination.key:
        return [
            f"{_insert(destination, _source(destination))}; GET DIAGNOSTICS a = ROW_COUNT",
            _count(destination, "inserted"),
        ]
    statements = []
    if not destination.inserts:
        statements += _refuse(destination, f"NOT {stored(destination)}", "no stored row has this key")
    if destination.on_conflict == "reject":
        statements += _refuse(destination, stored(destination), "a stored row has this key")
    if destination.defers:
        clash = "true" if children else _contradicts(destination)
        reason = "the stored row has other values, which may be newer: retry with --newest or --overwrite"
        statements += _refuse(destination, stored(destination, clash), reason)
    if destination.on_conflict == "skip" and children:
        statements.append(_set_aside(destination, children, stored(destination)))
    if destination.newest and destination.updates:
        statements.append(_set_aside(destination, children, stored(destination, _older(destination.newest))))
        statements.append(_count(destination, "superseded"))
    statements += postbacks.note_defaults(destination, _source(destination))
    for child in children:
        statements += [_delete_leftovers(destination, child), _count(child, "deleted")]
    if fold:
        statements.append(f"IF r = 0 THEN {_apply(destination, False)}; ELSE {_apply(destination, True)}; END IF")
    else:
        statements.append(_apply(destination, False))
    return statements


def distinct_keys_check(destination: Destination) -> str:
    """Where only the server knows which keys are equal, fails a block with two of one, so that it is split."""
    key = ", ".join(field.value() for field in destination.key)
    return (
        f"IF hi - lo > 1 AND EXISTS (SELECT FROM {stage(destination)} s WHERE {IN_BLOCK} GROUP BY {key}"
        " HAVING count(*) > 1) THEN RAISE cardinality_violation; END IF"
    )


def retraction(destination: Destination, row: int, has_value: Sequence[bool]) -> list[str]:
    """SQL that takes back what one staged row added to an appending or a summing output."""
    table, source = destination.relation.name, f"(SELECT * FROM {stage(destination)} WHERE n = {row}) s"
    if destination.output.mode == "sum":
        totals = [field for field in destination.fields if field.column.combine in ("count", "sum")]
        sets = ", ".join(f"{field.name} = t.{field.name} - coalesce({field.value()}, 0)" for field in totals)
        emptied = " AND ".join(f"t.{field.name} = 0" for field in totals)
        return [
            f"UPDATE {table} t SET {sets} FROM {source} WHERE {_match(destination.key)}",
            f"DELETE FROM {table} t USING {source} WHERE {_match(destination.key)} AND {emptied}",
        ][: 2 if totals else 0]
    same = " AND ".join(
        f"{field.comparable(f't.{field.name}')} = {field.comparable(field.value_or_default)}"
        if present or field.default
        else f"t.{field.name} IS NULL"
        for field, present in zip(destination.fields, has_value, strict=True)
        if present or not field.varying_default
    )
    found = f"SELECT t.tableoid, t.ctid FROM {table} t, {source} WHERE {same} LIMIT 1"
    return [f"DELETE FROM {table} t USING ({found}) f(part, place) WHERE t.tableoid = f.part AND t.ctid = f.place"]


def stage(destination: Destination) -> str:
    return f"pg_temp.{destination.stage}"


def stored(destination: Destination, condition: str = "true") -> str:
    # OFFSET 0 keeps this one index probe a row, whatever the planner believes about a table that is growing fast.
    match = _match(destination.key) + destination.bounds
    return f"EXISTS (SELECT FROM {destination.relation.name} t WHERE {match} AND {condition} OFFSET 0)"


def _apply(destination: Destination, folded: bool) -> str:
    """Updates and inserts under one snapshot: a key that a rival adds meanwhile is an error, never passed over."""
    steps = [f"s AS MATERIALIZED {_folded(destination) if folded else _source(destination)}"]
    inserted = updated = "0"
    if destination.updates and (update := _update(destination)):
        steps.append(f"changed AS ({update} RETURNING 1)")
        updated = "(SELECT count(*) FROM changed)"
    if destination.inserts:
        condition = "true" if destination.on_conflict == "reject" else f"NOT {stored(destination)}"
        steps.append(f"added AS ({_insert(destination, 's', condition)} RETURNING 1)")
        inserted = "(SELECT count(*) FROM added)"
    statements = [
        f"WITH {', '.join(steps)} SELECT {inserted}, {updated}, count(*) INTO a, b, c FROM s",
        _count(destination, "inserted"),
        _count(destination, "updated", "b"),
    ]
    if folded:
        statements.append(f"SELECT count(*) - c INTO a FROM {stage(destination)} s WHERE {_IN_ROUND}")
        statements.append(_count(destination, "superseded"))
    if destination.output.mode == "sum" and not destination.relation.triggers and not destination.newest:
        # A row that retention deleted under us took neither the update nor the insert.
        statements.append("IF a + b <> c THEN RAISE serialization_failure; END IF")
    return "; ".join(statements)


def _source(destination: Destination) -> str:
    return f"(SELECT * FROM {stage(destination)} s WHERE {_IN_ROUND})"


def _folded(destination: Destination) -> str:
    """One row per key that does what all its rows in this round would do in turn."""
    key = ", ".join(field.staged for field in destination.key)
    rows = _source(destination)
    if destination.on_conflict == "replace":
        return f"(SELECT DISTINCT ON ({key}) * FROM {rows} s ORDER BY {key}, n DESC)"
    if newest := destination.newest:
        rows = (
            f"(SELECT * FROM (SELECT *, max({newest.staged}) OVER (PARTITION BY {key} ORDER BY n) AS best"
            f" FROM {rows} s) s WHERE ({newest.staged} < best) IS NOT TRUE)"
        )
    gathered, chosen = ["max(n) AS n"], ["n"]
    for field in destination.fields:
        name = field.staged
        present = f"FILTER (WHERE {name} IS NOT NULL) AS {name}"
        if field in destination.key:
            gathered.append(name)
            chosen.append(name)
        elif field.column.name == destination.output.rest:
            gathered.append(f"array_agg({name}::jsonb ORDER BY n) {present}")
            chosen.append(
                "(SELECT jsonb_object_agg(e.key, e.value ORDER BY x.n)"
                f" FROM unnest({name}) WITH ORDINALITY x(object, n), jsonb_each(x.object) e)"
                f"::{field.wire_type.sql} AS {name}"
            )
        else:
            # Arrays of different lengths cannot be gathered as they are.
            there, back = ("::text", f"::{field.wire_type.sql}") if field.wire_type.element else ("", "")
            gathered.append(f"array_agg({name}{there} ORDER BY n DESC) {present}")
            chosen.append(f"{name}[1]{back} AS {name}")
    return f"(SELECT {', '.join(chosen)} FROM (SELECT {', '.join(gathered)} FROM {rows} s GROUP BY {key}) s)"


def _insert(destination: Destination, source: str, condition: str = "true") -> str:
    fields = destination.fields
    return (
        f"INSERT INTO {destination.relation.name} ({', '.join(field.name for field in fields)}) OVERRIDING SYSTEM VALUE"
        f" SELECT {', '.join(field.value_or_default for field in fields)} FROM {source} s WHERE {condition}"
        + (" ORDER BY s.n" if destination.order_shows else "")
    )


def _update(destination: Destination) -> str | None:
    fields = [field for field in destination.fields if field not in destination.key and field.attribute.updatable]
    if not fields:
        return None
    new = [(field, _merged(destination, field)) for field in fields]
    conditions = [_match(destination.key) + destination.bounds]
    if destination.output.mode == "merge":
        changes = (f"{f.comparable(value)} IS DISTINCT FROM {f.comparable(f't.{f.name}')}" for f, value in new)
        conditions.append(f"({' OR '.join(changes)})")
    if destination.newest:
        conditions.append(f"({_older(destination.newest)}) IS NOT TRUE")
    sets = ", ".join(f"{field.name} = {value}" for field, value in new)
    return f"UPDATE {destination.relation.name} t SET {sets} FROM s WHERE {' AND '.join(conditions)}"


def _merged(destination: Destination, field: Field) -> str:
    """What a column holds after a record has been applied to a stored row."""
    kept, given = f"t.{field.name}", field.value()
    if destination.output.mode == "sum":
        between = f" || {literal(field.column.join)}::text" if field.column.join is not None else ""
        return {
            "count": f"coalesce({kept} + {given}, {kept}, {given})",
            "sum": f"coalesce({kept} + {given}, {kept}, {given})",
            "min": f"least({kept}, {given})",
            "max": f"greatest({kept}, {given})",
            "list": f"coalesce({kept}{between} || {given}, {kept}, {given})",
            None: f"coalesce({kept}, {given})",
        }[field.column.combine]
    if destination.on_conflict == "replace" and not field.varying_default:
        return field.value_or_default
    if field.column.name == destination.output.rest:
        return f"coalesce(({kept}::jsonb || {given}::jsonb)::{field.attribute.bare_type}, {given}, {kept})"
    return f"coalesce({given}, {kept})"


def _contradicts(destination: Destination) -> str:
    """Whether applying a record would change a value that a newer one may have given."""
    tests = []
    for field in destination.fields:
        kept, merged = f"t.{field.name}", _merged(destination, field)
        if field.column.name == destination.output.rest:
            tests.append(f"{kept} IS NOT NULL AND ({merged}::jsonb || {kept}::jsonb) IS DISTINCT FROM {merged}::jsonb")
        elif field not in destination.key:
            tests.append(
                f"{kept} IS NOT NULL AND {field.comparable(kept)} IS DISTINCT FROM {field.comparable(merged)}"
                f" AND NOT {postbacks.gives_way(destination, field)}"
            )
    return f"({' OR '.join(tests) or 'false'})"


def _refuse(destination: Destination, condition: str, reason: str) -> list[str]:
    """A record with no other row is set aside. One with others fails its block, so that they are undone too."""
    return [
        f"WITH gone AS (DELETE FROM {stage(destination)} s WHERE {_IN_ROUND} AND {condition} RETURNING s.*),"
        f" noted AS (INSERT INTO {REFUSALS} SELECT record, '{OWN_REFUSAL}', '{reason}' FROM gone)"
        " SELECT count(*) INTO a FROM gone WHERE solo = 0",
        f"IF a > 0 THEN RAISE '{reason}' USING ERRCODE = '{OWN_REFUSAL}'; END IF",
    ]


def _set_aside(destination: Destination, children: Sequence[Destination], condition: str) -> str:
    """Takes rows out of staging, with their children, and leaves their number in `a`."""
    steps = [f"gone AS (DELETE FROM {stage(destination)} s WHERE {_IN_ROUND} AND {condition} RETURNING s.*)"]
    for child in children:
        same = " AND ".join(
            f"{own.value('k')} = {field.value()}" for field, own in zip(destination.key, child.key, strict=False)
        )
        steps.append(
            f"k{child.place} AS (DELETE FROM {stage(child)} k USING gone s WHERE k.record = s.record AND {same})"
        )
    return f"WITH {', '.join(steps)} SELECT count(*) INTO a FROM gone"


def _delete_leftovers(parent: Destination, child: Destination) -> str:
    belongs = " AND ".join(f"t.{own.name} = {field.value()}" for field, own in zip(parent.key, child.key, strict=False))
    return (
        f"DELETE FROM {child.relation.name} t USING {_source(parent)} s WHERE {belongs} AND NOT EXISTS"
        f" (SELECT FROM {stage(child)} k WHERE k.record = s.record AND {_match(child.key, 'k')});"
        " GET DIAGNOSTICS a = ROW_COUNT"
    )


def _match(key: Sequence[Field], alias: str = "s") -> str:
    return " AND ".join(f"t.{field.name} = {field.value(alias)}" for field in key)


def _older(newest: Field) -> str:
    return f"{newest.value()} < t.{newest.name}"


def _count(destination: Destination, what: str, variable: str = "a") -> str:
    slot = f"counts[{destination.place * len(COUNTS) + COUNTS.index(what) + 1}]"
    return f"{slot} := {slot} + {variable}"
