"""Creates the schema `fastclick`, and checks its version."""

from pathlib import Path

from fastclick.errors import DatabaseError
from fastclick.postgres import privileges
from fastclick.postgres.connection import Connection, one, transaction

VERSION = 1
OLDEST_SERVER = 150000
_TABLES = ("targets", "runs", "files", "sightings", "feeds", "rejects", "stated_defaults", "deferred_indexes")
# The first of the two keys of an advisory lock. The view run_states spells out RUN_LOCKS.
RUN_LOCKS, DDL_LOCKS = 1717793650, 1717793651


def lock_ddl(connection: Connection) -> None:
    """Makes rival runs take turns at creating things, until this transaction ends."""
    connection.execute(f"SELECT pg_advisory_xact_lock({DDL_LOCKS}, 0)")


def owns(table: str) -> bool:
    """Whether a table, named with its schema, is one of the ledger's."""
    return table.startswith("fastclick.") and f" TABLE {table} (" in _definition()


def exists(connection: Connection) -> bool:
    """Whether there is a ledger. Refuses one that this release, or this role, cannot use."""
    if connection.info.server_version < OLDEST_SERVER:
        raise DatabaseError("fastclick needs PostgreSQL 15 or later")
    if not one(
        connection,
        "SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE nspname = 'fastclick' AND relname = 'version')",
    ):
        return False
    if not one(
        connection,
        "SELECT CASE WHEN has_schema_privilege('fastclick', 'USAGE')"
        " THEN has_table_privilege('fastclick.version', 'SELECT') END",
    ):
        raise _no_access(connection)
    version = one(connection, "SELECT version FROM fastclick.version")
    if version != VERSION:
        raise DatabaseError(f"the schema fastclick has version {version}, and this release knows {VERSION}: upgrade")
    return True


def ensure(connection: Connection) -> None:
    """Makes sure of a ledger that this role may write."""
    if not exists(connection):
        with transaction(connection):
            lock_ddl(connection)
            if not exists(connection):
                _create(connection)
    if not one(
        connection,
        "SELECT bool_and(has_table_privilege('fastclick.' || name, privilege)) FROM unnest(%s::text[]) AS name,"
        " unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS privilege",
        [list(_TABLES)],
    ):
        raise _no_access(connection)


def _create(connection: Connection) -> None:
    if one(connection, "SELECT oid FROM pg_namespace WHERE nspname = 'fastclick'"):
        privileges.require(connection, [("USAGE", "SCHEMA", "fastclick"), ("CREATE", "SCHEMA", "fastclick")])
    else:
        privileges.require(connection, [privileges.on_database(connection, "CREATE")])
        connection.execute("CREATE SCHEMA fastclick")
    connection.execute(_definition())


def _definition() -> str:
    return Path(__file__).with_name("schema.sql").read_text()


def _no_access(connection: Connection) -> DatabaseError:
    role = one(connection, "SELECT quote_ident(current_user)")
    return DatabaseError(
        f"permission denied for role {role}. Have an owner run:\n  GRANT USAGE ON SCHEMA fastclick TO {role};\n"
        f"  GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA fastclick TO {role};"
    )
