"""The PL/pgSQL blocks that apply staged rows: all at once, or carefully, so that refused records are rejected alone."""

from collections.abc import Collection, Mapping, Sequence

from fastclick.postgres import merge
from fastclick.postgres.connection import FATAL_STATES, OUTAGE_STATES, literal
from fastclick.postgres.routing import Lane

REFUSAL_COLUMNS = "record int, state text, message text, detail text, subject text"

_DECLARE = """#variable_conflict use_variable
DECLARE
    lo int := 0; hi int := {records}; r int; a bigint; b bigint; c bigint;
    counts bigint[] := array_fill(0, ARRAY[{slots}]);
"""
_PUBLISH = "PERFORM set_config('fastclick.counts', counts::text, true);"
READ_COUNTS = "SELECT current_setting('fastclick.counts')::bigint[]"

# Walks the records in order, a block at a time. A failed block leaves its rows dead in the table, so a block is a
# sixteenth of the records since the last failure: dead rows stay a small share whatever the rate of failures, and a
# clean span takes few subtransactions. A small block that fails is redone record by record.
_CAREFUL = """
    good bigint := {good}; singles_until int := 0; retried int := -1; kept bigint[]; detail text; subject text;
BEGIN
    WHILE lo < {records} LOOP
        hi := lo + CASE WHEN lo < singles_until THEN 1 ELSE least({largest}, greatest(4, good / 16)) END;
        hi := least(hi, {records});
        kept := counts;
        BEGIN
            {body};
            good := good + hi - lo;
            lo := hi;
        EXCEPTION WHEN OTHERS THEN
            IF SQLSTATE ~ '^({not_a_row})' THEN RAISE; END IF;
            counts := kept;
            good := 8 * (hi - lo);
            IF hi - lo > 1 THEN
                IF hi - lo <= 4 THEN singles_until := hi; END IF;
            ELSIF SQLSTATE = '23505' AND retried <> lo THEN
                -- Another session may have just stored this key, which a new snapshot shows.
                retried := lo;
                singles_until := greatest(singles_until, hi);
            ELSE
                GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, subject = CONSTRAINT_NAME;
                IF subject = '' THEN GET STACKED DIAGNOSTICS subject = COLUMN_NAME; END IF;
                INSERT INTO {refusals} VALUES (lo, SQLSTATE, SQLERRM, detail, subject);
                lo := hi;
            END IF;
        END;
    END LOOP;
    {publish}
END"""


def at_once(lanes: Sequence[Lane], staged: Mapping[int, str], folded: Collection[int], records: int) -> str:
    """`staged` and `folded` hold the places of outputs; `staged` gives the bounds of each one's keys."""
    return _do(lanes, records, f"BEGIN {_body(lanes, staged, folded)}; {_PUBLISH} END")


def carefully(lanes: Sequence[Lane], staged: Mapping[int, str], records: int, good: int) -> str:
    """`good` is the number of records since the last one that failed."""
    program = _CAREFUL.format(
        good=good,
        records=records,
        largest=records if all(lane.routable for lane in lanes) else 1,
        body=_body(lanes, staged, ()),
        not_a_row="|".join(OUTAGE_STATES + FATAL_STATES),
        refusals=merge.REFUSALS,
        publish=_PUBLISH,
    )
    return _do(lanes, records, program)


def _do(lanes: Sequence[Lane], records: int, program: str) -> str:
    slots = len(merge.COUNTS) * sum(len(lane.members) for lane in lanes)
    return f"DO {literal(_DECLARE.format(records=records, slots=slots) + program)}"


def _body(lanes: Sequence[Lane], staged: Mapping[int, str], folded: Collection[int]) -> str:
    parts = []
    for lane in lanes:
        members = sorted((member for member in lane.members if member.place in staged), key=lambda each: each.place)
        if not members:
            continue
        parts += [merge.distinct_keys_check(each) for each in members if not all(field.exact for field in each.key)]
        statements = []
        for member in members:
            children = [child for child, root in lane.children if root is member]
            statements += merge.round_statements(member.within(staged[member.place]), children, member.place in folded)
        rounds = " UNION ".join(
            f"SELECT DISTINCT s.round FROM {merge.stage(m)} s WHERE {merge.IN_BLOCK}" for m in members
        )
        if members[0].key or len(members) > 1:
            parts.append(f"FOREACH r IN ARRAY ARRAY ({rounds} ORDER BY 1) LOOP {'; '.join(statements)}; END LOOP")
        else:
            parts += ["r := 0", *statements]
    return "; ".join(parts) or "NULL"
