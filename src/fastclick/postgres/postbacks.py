"""Tells a column's default, which a retried postback may replace, from the same value given by another postback."""

from collections.abc import Sequence

from fastclick.postgres.connection import Connection, literal
from fastclick.postgres.destination import Destination, Field


def note_defaults(destination: Destination, source: str) -> list[str]:
    """SQL that enters the keys of those staged rows that set a column to its default."""
    replaces = destination.on_conflict == "replace"
    tests = [
        _is_default(field, field.value_or_default if replaces else field.value()) for field in _yielding(destination)
    ]
    if not tests:
        return []
    return [
        f"INSERT INTO fastclick.stated_defaults SELECT DISTINCT {_identity(destination)} FROM {source} s"
        f" WHERE ({' OR '.join(tests)}) AND NOT {_stated(destination)}"
    ]


def gives_way(destination: Destination, field: Field) -> str:
    """SQL for whether the stored row `t` holds no more than a default, as far as the staged row `s` is concerned."""
    if field not in _yielding(destination):
        return "false"
    return f"({_is_default(field, f't.{field.name}')} AND NOT {_stated(destination)}) IS TRUE"


def drop_needless(connection: Connection, destinations: Sequence[Destination]) -> None:
    """The entries only matter to rejects that are older than they are."""
    if tables := [each.relation.name for each in destinations if _yielding(each)]:
        connection.execute(
            "DELETE FROM fastclick.stated_defaults WHERE relation = ANY (%s::regclass[])"
            " AND NOT EXISTS (SELECT FROM fastclick.rejects)",
            [tables],
        )


def _yielding(destination: Destination) -> list[Field]:
    """A postback is there to replace defaults. To any other record, a default may be a newer one's value."""
    if destination.inserts or not destination.updates or destination.output.mode != "merge":
        return []
    return [
        each for each in destination.fields if each.default and not (each.varying_default or each in destination.key)
    ]


def _is_default(field: Field, value: str) -> str:
    return f"{field.comparable(value)} = {field.comparable(str(field.default))}"


def _identity(destination: Destination) -> str:
    # Other types may have no hash function, or one that a restore changes.
    parts = [field.value() for field in destination.key if field.exact and field.wire_type.kind != "enum"]
    return f"{literal(destination.relation.name)}::regclass, hash_record_extended(ROW ({', '.join(parts)}), 0)"


def _stated(destination: Destination) -> str:
    return (
        "EXISTS (SELECT FROM fastclick.stated_defaults d"
        f" WHERE (d.relation, d.key) = ({_identity(destination)}) OFFSET 0)"
    )
