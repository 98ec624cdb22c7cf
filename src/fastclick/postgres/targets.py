"""Ties a table to its history, and voids the history when the table was dropped or truncated."""

from collections.abc import Sequence
from typing import NamedTuple

from fastclick.errors import UsageError
from fastclick.postgres.catalog import FAMILY
from fastclick.postgres.connection import STALE, Connection, literal, one, transaction
from fastclick.postgres.ledger import STARTS

_NAMED = (
    "SELECT c.oid, format('%%I.%%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
    " WHERE relkind IN ('r', 'p')"
)


class Target(NamedTuple):
    id: int
    name: str
    epoch: int


def leaves_of(table: str) -> str:
    """SQL for the sorted file nodes that hold a table's rows. TRUNCATE replaces them all, as VACUUM FULL does."""
    return (
        "ARRAY (SELECT relfilenode FROM pg_class WHERE relkind = 'r'"
        f" AND oid = ANY (ARRAY ({FAMILY.format(table=table)})) ORDER BY 1)"
    )


def judge(connection: Connection, table: str) -> Target | None:
    """Brings the stamp of a table up to date. None if there is no such table."""
    with transaction(connection):
        found = connection.execute(f"{_NAMED} AND c.oid = to_regclass(%s)", [table]).fetchone()
        if found is None:
            return None
        relation, name = found
        unchanged = connection.execute(
            "SELECT id, name, epoch FROM fastclick.targets t JOIN pg_class c ON c.oid = relation WHERE name = %s"
            f" AND c.oid = %s AND leaves = {leaves_of('c.oid')} AND relpersistence <> 'u' AND NOT pruned",
            [name, relation],
        ).fetchone()
        if unchanged:
            return Target(*unchanged)
        _adopt(connection, name, relation)
        target, epoch, old_relation, old_leaves, pruned = connection.execute(
            "SELECT id, epoch, relation::oid, leaves, pruned FROM fastclick.targets WHERE name = %s FOR UPDATE", [name]
        ).fetchall()[0]
        leaves, unlogged, hidden = connection.execute(
            f"SELECT {leaves_of('c.oid')}, relpersistence = 'u', row_security_active(oid) FROM pg_class c"
            " WHERE oid = %s",
            [relation],
        ).fetchall()[0]
        empty = _is_empty(connection, name, hidden)
        truncated = (unlogged and _crashed(connection, target)) or (leaves and not set(leaves) & set(old_leaves))
        if empty and (relation != old_relation or (truncated and not pruned)):
            if relation != old_relation and _follow_rename(connection, target, old_relation):
                return judge(connection, name)
            epoch += bool(erase(connection, target))
            connection.execute(
                "UPDATE fastclick.targets SET sums = false, folded_before = NULL WHERE id = %s", [target]
            )
            connection.execute("DELETE FROM fastclick.feeds WHERE target = %s", [target])
        connection.execute(
            "UPDATE fastclick.targets SET relation = %s::oid, leaves = %s::oid[], pruned = %s WHERE id = %s",
            [relation, leaves, pruned and empty and relation == old_relation, target],
        )
        return Target(target, name, epoch)


def note_load(connection: Connection, target: Target, sums: bool) -> None:
    """Rows are coming, so that from now on an empty table is not retention's work."""
    connection.execute(
        f"UPDATE fastclick.targets SET sums = sums OR {sums}, pruned = false"
        f" WHERE id = {target.id} AND (pruned OR {sums} AND NOT sums)"
    )


def lock(connection: Connection, target: Target) -> None:
    """Until this transaction ends, no span of the table commits."""
    connection.execute("SELECT FROM fastclick.targets WHERE id = %s FOR NO KEY UPDATE", [target.id])


def restamp(connection: Connection, target: Target, *, added: Sequence[str] = (), dropping: Sequence[str] = ()) -> None:
    """Enters just these partitions, so that a truncation which nobody has judged yet still shows.

    Running loads take no notice of a new partition. They must of a dropped one, which they may believe is there.
    """
    nodes = "SELECT pg_relation_filenode(unnest(%s::regclass[]))"
    connection.execute(
        f"UPDATE fastclick.targets SET epoch = epoch + %s, leaves = ARRAY (SELECT unnest(leaves) UNION {nodes}"
        f" EXCEPT {nodes} ORDER BY 1) WHERE id = %s",
        [int(bool(dropping)), list(added), list(dropping), target.id],
    )


def forget(
    connection: Connection, tables: Sequence[str] | None, entries: Sequence[str] | None, settings: str | None
) -> dict[str, int]:
    """Erases history, within whichever of these limits are given, and counts the files for each table."""
    files = "true" if entries is None else f"id = ANY ({literal(list(entries))}::uuid[])"
    if settings is not None:
        files += f" AND settings = {literal(settings)}"
    chosen = f"name = ANY ({names_of(tables)})" if tables else "true"
    forgotten = {}
    for target, name, sums in connection.execute(
        f"SELECT id, name, sums FROM fastclick.targets t WHERE {chosen}"
        f" AND EXISTS (SELECT FROM fastclick.files WHERE target = t.id AND {files}) ORDER BY name FOR UPDATE"
    ).fetchall():
        if sums:
            raise UsageError(f"{name} is a rollup, which would count forgotten files twice: use `fastclick rebuild`")
        forgotten[name] = erase(connection, target, files)
    return forgotten


def names_of(tables: Sequence[str]) -> str:
    """SQL for the ledger's names of some tables, also of those that are gone."""
    return (
        f"ARRAY (SELECT name FROM fastclick.targets, unnest({literal(list(tables))}::text[]) AS given"
        " WHERE relation = to_regclass(given) OR name IN (given, quote_ident(current_schema()) || '.' || given))"
    )


def erase(connection: Connection, target: int, files: str = "true") -> int:
    """Drops the history of those of a target's files that meet an SQL condition.

    Their rejects go too, unless another table was being loaded alongside: it lacks those records, and inherits them.
    """
    connection.execute(
        "UPDATE fastclick.rejects r SET file = heir.file, target = heir.target FROM ("
        "SELECT DISTINCT ON (r.id) r.id, f.id AS file, f.target"
        f" FROM fastclick.rejects r, json_each_text(r.options -> '{STARTS}') AS s, fastclick.files f"
        f" WHERE r.file IN (SELECT id FROM fastclick.files WHERE target = {target} AND {files})"
        f" AND f.id = s.key::uuid AND f.target <> {target} AND s.value::bigint < r.byte_offset + octet_length(r.raw)"
        " ORDER BY r.id, f.target) heir WHERE r.id = heir.id"
    )
    count: int = one(
        connection,
        f"WITH gone AS (DELETE FROM fastclick.files WHERE target = {target} AND {files} RETURNING id),"
        " rejects AS (DELETE FROM fastclick.rejects WHERE file IN (SELECT id FROM gone)) SELECT count(*) FROM gone",
    )
    if count:
        connection.execute(f"UPDATE fastclick.targets SET epoch = epoch + 1 WHERE id = {target}")
    return count


def recheck(target: Target) -> str:
    """SQL that fails a span if the history or the stamp has changed, and holds off `judge` until it commits."""
    table = f"to_regclass({literal(target.name)})"
    # The lock comes first: after waiting for a new partition's transaction, the check must see its catalog too.
    return (
        f"SELECT FROM fastclick.targets WHERE id = {target.id} FOR SHARE;"
        f" SELECT fastclick.expect((SELECT epoch = {target.epoch} AND relation = {table}"
        f" AND leaves = {leaves_of(table)} FROM fastclick.targets WHERE id = {target.id}), '{STALE}')"
    )


def _adopt(connection: Connection, name: str, relation: int) -> None:
    """Gives the name a ledger row: that of the table's former name, or a new one."""
    if one(connection, "SELECT id FROM fastclick.targets WHERE name = %s", [name]):
        return
    connection.execute(
        "UPDATE fastclick.targets SET name = %s"
        " WHERE id = (SELECT max(id) FROM fastclick.targets WHERE relation = %s::oid)",
        [name, relation],
    )
    connection.execute(
        f"INSERT INTO fastclick.targets (name, relation, leaves) VALUES (%s, {relation}, {leaves_of(str(relation))})"
        " ON CONFLICT DO NOTHING",
        [name],
    )


def _follow_rename(connection: Connection, target: int, relation: int) -> bool:
    """If the table that had this history lives on under another name, the history goes with it."""
    moved = connection.execute(
        "UPDATE fastclick.targets SET name = now.name, epoch = epoch + 1"
        f" FROM ({_NAMED} AND c.oid = %s) AS now(relation, name)"
        " WHERE id = %s AND NOT EXISTS (SELECT FROM fastclick.targets t WHERE t.name = now.name)",
        [relation, target],
    )
    return moved.rowcount > 0


def _crashed(connection: Connection, target: int) -> bool:
    """Whether unlogged tables may have been emptied since this was last asked."""
    insert = "INSERT INTO fastclick.survivors VALUES (%s) ON CONFLICT DO NOTHING"
    return connection.execute(insert, [target]).rowcount > 0


def _is_empty(connection: Connection, name: str, hidden: bool) -> bool:
    if not hidden and one(connection, "SELECT has_any_column_privilege(%s, 'SELECT')", [name]):
        return bool(one(connection, f"SELECT NOT EXISTS (SELECT FROM {name})"))
    # This role cannot see every row, but a table without pages has none.
    family = FAMILY.format(table=f"to_regclass({literal(name)})")
    return bool(one(connection, f"SELECT sum(pg_relation_size(oid)) = 0 FROM ({family}) AS f"))
