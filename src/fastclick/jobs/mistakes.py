"""Finds every mistake in a user's job that can be known without reading data."""

import difflib
import re
import zoneinfo
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import pydantic

from fastclick import _core
from fastclick.errors import UsageError
from fastclick.jobs.flags import find_name
from fastclick.jobs.functions import FUNCTIONS
from fastclick.jobs.model import Job, Match, Operator, OutputRules, Place, Rule, suggest
from fastclick.jobs.sql import check_expression
from fastclick.options import Reading
from fastclick.plan import Pick, Spelling
from fastclick.types import parse_type
lazy from fastclick.jobs.verify import read_ranges

Mistakes = Iterator[tuple[Place, str]]

_EXPECTED = {
    "string_type": "one value",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": "keys with values",
    "dataclass_type": "keys with values",
    "sequence_str": "a list",
    "is_instance_of": "a list",
    "list_type": "a list",
}
# Any name may be a type of the user's own. One that is nearly, but not quite, among these is a slip.
_USUAL_TYPES = """bigint boolean bytea citext date decimal float geography geometry inet integer interval json jsonb
    macaddr money numeric smallint text time timestamp timestamptz timetz uuid varbit varchar""".split()  # noqa: SIM905


def validate(data: Any) -> tuple[Job | None, list[tuple[Place, str]]]:
    """Drops each key of the wrong shape and tries again, so that the other mistakes are found in the same pass."""
    adapter = pydantic.TypeAdapter(Job)
    shapes: list[tuple[Place, str]] = []
    for attempt in range(2):
        try:
            job = adapter.validate_python(data)
        except pydantic.ValidationError as failure:
            for error in failure.errors() if attempt == 0 else []:
                shapes.append((tuple("from" if step == "from_" else step for step in error["loc"]), _explain(error)))
                _drop(data, error["loc"])
        else:
            return job, [*shapes, *_check_job(job)]
    return None, shapes


def _explain(error: Any) -> str:
    place, kind = error["loc"], error["type"]
    name = next((step.removesuffix("_") for step in reversed(place) if isinstance(step, str)), "a job")
    if kind == "unexpected_keyword_argument":
        return f"unknown key {name!r}{suggest(name, _keys_at(place[:-1]))}"
    if kind == "missing":
        return f"the key {name!r} is missing"
    if kind == "literal_error":
        valid = re.findall("'([^']*)'", error["ctx"]["expected"])
        return f"{name} cannot be {error['input']!r}{suggest(str(error['input']), valid)}"
    hint = '; a template needs quotes, as in "{id}"' if name == "text" else ""
    return f"{name}: expected {_EXPECTED[kind]}{hint}" if kind in _EXPECTED else f"{name}: {error['msg']}"


def _keys_at(place: Place) -> list[str]:
    owners: dict[Any, Any] = {(): Job, ("match",): Match, ("bots",): Operator}
    owner = owners.get(place[:1], OutputRules if len(place) == 2 else Rule)
    return [each.name.removesuffix("_") for each in fields(owner)]


def _drop(data: Any, place: Place) -> None:
    """Removes the innermost key on the way to a place. Items of lists stay, since their positions locate mistakes."""
    holder: dict[Any, Any] = {}
    key = None
    for step in place:
        if isinstance(data, dict):
            holder, key, data = data, step, data.get(step)
        elif isinstance(data, list) and isinstance(step, int):
            data = data[step]
    holder.pop(key, None)


def _check_job(job: Job) -> Mistakes:
    valid = [each.name for each in fields(Reading)]
    for name in job.read:
        if name not in valid:
            yield ("read", name), f"unknown key {name!r}{suggest(name, valid)}"
    zones: dict[Place, str | None] = {("zone",): job.zone, ("read", "timezone"): job.read.get("timezone")}
    for place, zone in zones.items():
        try:
            zoneinfo.ZoneInfo(zone or "UTC")
        except KeyError, ValueError, OSError:
            yield place, f"unknown time zone {zone!r}{suggest(str(zone), zoneinfo.available_timezones())}"
    for bot, operator in job.bots.items():
        yield from _check_ranges(("bots", bot, "ranges"), operator)
    if not job.outputs:
        yield ("outputs",), "a job needs at least one output"
    for position, output in enumerate(job.outputs):
        earlier = {each.name: each for each in job.outputs[:position]}
        for place, text in _check_output(output, earlier):
            yield ("outputs", position, *place), text


def _check_ranges(place: Place, operator: Operator) -> Mistakes:
    for position, entry in enumerate(operator.ranges):
        try:
            read_ranges(entry)
        except (OSError, ValueError) as error:
            yield (*place, position), f"{entry!r} is neither a network nor a file that lists some: {error}"


def _check_output(output: OutputRules, earlier: dict[str, OutputRules]) -> Mistakes:
    for name, rule in output.columns.items():
        for place, text in _check_rule(rule, makes_list=False):
            yield ("columns", name, *place), text
        if rule.combine and (not output.key or name in output.key):
            yield ("columns", name, "combine"), "combine needs the output to have a key of other columns"
    if output.each:
        for place, text in _check_rule(output.each, makes_list=True):
            yield ("each", *place), text
    for name, conditions in ("where", output.where), ("unless", output.unless):
        for expression in conditions.get("sql") or ():
            yield from _check_sql((name, "sql"), expression)
    if output.sums and (output.on_conflict or output.on_missing or output.newest or output.parent):
        yield (), "an output with combine takes no on_conflict, on_missing, newest or parent"
    named = [*output.columns, *output.key]
    for key, names in ("newest", filter(None, [output.newest])), ("time", output.time):
        for name in names:
            if output.rest != "columns" and not find_name(name, named):
                yield (key,), f"{key}: there is no column {name!r}{suggest(name, named)}"
    if output.parent is not None:
        yield from _check_parent(output, earlier)


def _check_parent(output: OutputRules, earlier: dict[str, OutputRules]) -> Mistakes:
    parent = earlier.get(output.parent or "")
    if parent is None:
        yield ("parent",), f"no earlier output is named {output.parent!r}{suggest(str(output.parent), earlier)}"
    elif not parent.key or parent.sums or len(output.key) < len(parent.key):
        yield ("parent",), f"{parent.name!r} must merge by a key, and the key of {output.name!r} must start with it"


def _check_rule(rule: Rule, makes_list: bool) -> Mistakes:
    sources = bool(rule.from_) + (rule.text is not None) + (rule.sql is not None)
    if sources > 1 or (makes_list and not sources):
        yield (), "give one of from, text and sql"
    if makes_list and rule.sql is None and (rule.text is not None or (len(rule.from_) > 1 and not rule.apply)):
        yield (), "each takes one path, or a list that apply or sql makes"
    if rule.sql is not None:
        yield from _check_sql(("sql",), rule.sql)
    for position, (name, argument) in enumerate(rule.calls):
        last = position == len(rule.calls) - 1
        if text := _call_mistake(name, argument, makes_list and last):
            yield ("apply", position), text
    if rule.type is not None and (text := _type_mistake(rule.type)):
        yield ("type",), text
    elif rule.type and rule.default is not None:
        converted = _core.convert([rule.default], Pick("", (), parse_type(rule.type)), Spelling())
        for fault in converted.faults:
            yield ("default",), f"default cannot be {rule.default!r}: {fault.reason}"
    if rule.join is not None and rule.combine != "list":
        yield ("join",), "join needs combine: list"


def _call_mistake(name: str, argument: str | None, makes_list: bool) -> str | None:
    if name not in FUNCTIONS:
        return f"unknown function {name!r}{suggest(name, FUNCTIONS)}"
    function = FUNCTIONS[name]
    if (argument is None) != (function.argument is None):
        return f"write it as {{{name}: {function.argument}}}" if function.argument else f"{name} takes no argument"
    if function.choices and argument not in function.choices:
        return f"{name} cannot take {argument!r}{suggest(str(argument), function.choices)}"
    if bool(function.items) != makes_list:
        return f"each needs a list, which {name} does not make" if makes_list else f"{name} makes a list, for each"
    return None


def _type_mistake(name: str) -> str | None:
    if name.count("(") > name.count(")"):
        return "inside { }, quote a type that holds a comma"
    try:
        unknown = parse_type(name).kind == "other" and name.lower() not in _USUAL_TYPES
    except UsageError as error:
        return str(error)
    if unknown and (nearest := difflib.get_close_matches(name.lower(), _USUAL_TYPES, 1, 0.8)):
        return f"unknown type {name!r}; did you mean {nearest[0]!r}? Write a type of your own with its schema"
    return None


def _check_sql(place: Place, expression: str) -> Mistakes:
    try:
        check_expression(expression)
    except UsageError as error:
        yield place, str(error)
