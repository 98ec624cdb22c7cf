"""Lays the command line's flags over a job's outputs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fastclick.errors import UsageError
from fastclick.formats import field_key
from fastclick.jobs.model import OutputRules, Rule
from fastclick.options import Rules
from fastclick.types import parse_type


def check_flags(rules: Rules) -> None:
    for type in rules.type.values():
        parse_type(type)
    where_conditions(rules)


def apply_flags(outputs: Sequence[OutputRules], rules: Rules) -> list[OutputRules]:
    """Applies all but --set, --type and --where, which concern fields and columns that only binding knows."""
    names = list(dict.fromkeys(output.name for output in outputs))
    for flag, given in ("--table", rules.table), ("--key", rules.key):
        if given and len(names) > 1:
            raise UsageError(f"{flag} cannot serve a job with several tables ({', '.join(names)}); edit a copy of it")
    changed = [_with_merging(output, rules) for output in outputs]
    for column, field in rules.map.items():
        holders = [position for position, output in enumerate(changed) if find_name(column, output.columns)]
        if not holders and len(names) > 1:
            raise UsageError(f"--map {column}={field}: no output of the job has that column")
        for position in holders or range(len(changed)):
            changed[position] = _with_field(changed[position], column, field)
    return changed


def find_name(name: str, among: Iterable[str]) -> str | None:
    """The very name, or else one that differs only in case, spaces, hyphens and underscores."""
    names = list(among)
    return name if name in names else next((each for each in names if field_key(each) == field_key(name)), None)


def where_conditions(rules: Rules) -> dict[str, list[str] | None]:
    """All the fields must match; one that is given with several values may have any of them."""
    conditions: dict[str, list[str] | None] = {}
    for text in rules.where:
        field, equals, value = text.partition("=")
        if not field:
            raise UsageError(f"--where expects FIELD or FIELD=VALUE, and got {text!r}")
        conditions[field] = [*(conditions.get(field) or ()), value] if equals else conditions.get(field)
    return conditions


def _with_merging(output: OutputRules, rules: Rules) -> OutputRules:
    if output.sums and (rules.on_conflict or rules.on_missing or rules.newest):
        raise UsageError(f"{output.name} sums its rows, so --on-conflict, --on-missing and --newest do not apply")
    changed = replace(output, name=rules.table or output.name, key=rules.key or output.key)
    if output.parent:
        return changed
    return replace(
        changed,
        on_conflict=rules.on_conflict or output.on_conflict,
        on_missing=rules.on_missing or output.on_missing,
        newest=rules.newest or output.newest,
    )


def _with_field(output: OutputRules, column: str, field: str) -> OutputRules:
    name = find_name(column, output.columns) or column
    # A leading slash keeps an earlier column of that name from standing in for the field.
    path = f"/{field}" if field != name and field in output.columns and not output.each else field
    rule = replace(output.columns.get(name, Rule()), from_=(path,), text=None, sql=None)
    return replace(output, columns={**output.columns, name: rule})
