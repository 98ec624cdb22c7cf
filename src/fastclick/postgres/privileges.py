"""Checks privileges before any work, and says which GRANT is missing."""

from collections.abc import Iterable

from fastclick.errors import DatabaseError
from fastclick.postgres.connection import Connection, literal, one

# Privileges that can also be granted column by column.
_BY_COLUMN = ("SELECT", "INSERT", "UPDATE")


def require(connection: Connection, needs: Iterable[tuple[str, str, str]]) -> None:
    """Each need is a privilege, a kind of object (TABLE, SEQUENCE, SCHEMA, DATABASE) and its name as in SQL."""
    needs = list(dict.fromkeys(needs))
    role, *held = connection.execute(
        f"SELECT quote_ident(current_user), {', '.join(_test(*need) for need in needs)}"
    ).fetchall()[0]
    grants = [
        f"GRANT {p} ON {kind} {name} TO {role};" for (p, kind, name), ok in zip(needs, held, strict=True) if not ok
    ]
    if grants:
        raise DatabaseError(f"permission denied for role {role}. Have an owner run:\n  " + "\n  ".join(grants))


def on_database(connection: Connection, privilege: str) -> tuple[str, str, str]:
    return privilege, "DATABASE", one(connection, "SELECT quote_ident(current_database())")


def _test(privilege: str, kind: str, name: str) -> str:
    if kind == "TABLE" and privilege in _BY_COLUMN:
        return f"has_any_column_privilege({literal(name)}, '{privilege}')"
    plain = f"(parse_ident({literal(name)}))[1]" if kind in ("SCHEMA", "DATABASE") else literal(name)
    return f"has_{kind.lower()}_privilege({plain}, '{privilege}')"
