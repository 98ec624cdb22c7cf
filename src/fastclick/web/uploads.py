"""Uploads on disk, within the caps. The size of an upload's file is the one record of how much has arrived."""

import hashlib
import os
import re
import shutil
import time
from pathlib import Path
from uuid import UUID, uuid4

from fastclick import jobs
from fastclick.errors import InputError
from fastclick.postgres.connection import Connection, one, storable, transaction
from fastclick.postgres.views import Row
from fastclick.web import queue
from fastclick.web.choices import Choices
from fastclick.web.display import size_text
from fastclick.web.settings import Settings
from fastclick.web.store import Refusal, required, rows

ABANDONED_SECONDS = 2 * 24 * 3600

_LAST_STATUS = "(SELECT status FROM fastclick.tasks WHERE upload = u.id ORDER BY id DESC LIMIT 1)"
_LOADED = f"{_LAST_STATUS} IN ('ok', 'ok_with_rejects', 'skipped')"


def path_of(settings: Settings, upload: Row) -> Path:
    # The name is there for whoever reads the path in the ledger, or beside a reject.
    return settings.uploads / f"{upload['id'].hex}-{re.sub(r'[^A-Za-z0-9._-]', '_', upload['name'])[-100:]}"


def received(settings: Settings, upload: Row) -> int | None:
    """None if the file is gone."""
    try:
        return path_of(settings, upload).stat().st_size
    except FileNotFoundError:
        return None


def get(connection: Connection, id: UUID) -> Row:
    return required(rows(connection, "SELECT * FROM fastclick.uploads WHERE id = %s", [id]), "upload")


def unfinished(connection: Connection, settings: Settings) -> list[Row]:
    found = rows(connection, "SELECT * FROM fastclick.uploads WHERE NOT complete ORDER BY created_at DESC")
    return [{**upload, "received": received(settings, upload) or 0} for upload in found]


def disk_used(connection: Connection) -> int:
    return int(one(connection, "SELECT coalesce(sum(size), 0) FROM fastclick.uploads"))


def begin(connection: Connection, settings: Settings, name: str, size: int, sha256: str, choices: Choices) -> Row:
    """Content that is here already, whole or in part, is not sent again."""
    options = choices.resolve(connection, settings)
    if size > settings.max_upload:
        raise Refusal(413, f"an upload may have {size_text(settings.max_upload)}, and this has {size_text(size)}")
    _take_turn(connection)
    chosen = [choices.model_dump_json(), jobs.keeps_raw(options.rules)]
    # A whole upload that no task is using may take other choices: that is how a wrong one is put right.
    for known in rows(
        connection,
        "SELECT * FROM fastclick.uploads u WHERE (size, sha256) = (%s, %s) AND (choices = %s"
        f" OR complete AND {_LAST_STATUS} NOT IN ('waiting', 'running')) ORDER BY choices = %s DESC",
        [size, sha256, chosen[0], chosen[0]],
    ):
        if (arrived := received(settings, known)) is None:
            delete(connection, settings, known)
            continue
        query = "UPDATE fastclick.uploads SET (choices, keep) = (%s, %s) WHERE id = %s RETURNING *"
        (upload,) = rows(connection, query, [*chosen, known["id"]])
        if arrived == size:
            enqueue(connection, upload, name)
        return upload
    _make_room(connection, settings, size)
    (upload,) = rows(
        connection,
        "INSERT INTO fastclick.uploads (choices, keep, size, sha256, id, name)"
        " VALUES (%s, %s, %s, %s, %s, %s) RETURNING *",
        [*chosen, size, sha256, uuid4(), storable(connection, name)],
    )
    path_of(settings, upload).touch(0o600)
    if not size:
        enqueue(connection, upload, name)
    return upload


def enqueue(connection: Connection, upload: Row, title: str) -> Row:
    query = "UPDATE fastclick.uploads SET complete = true WHERE id = %s RETURNING id"
    required(rows(connection, query, [upload["id"]]), "upload")
    return queue.add(connection, "upload", title, {"choices": upload["choices"]}, upload=upload["id"])


def verify(connection: Connection, settings: Settings, upload: Row) -> None:
    """Compares the file with the SHA-256 that its sender computed, once. A damaged file is deleted."""
    if upload["verified"]:
        return
    try:
        with path_of(settings, upload).open("rb") as file:
            os.fsync(file.fileno())
            found = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"the uploaded file cannot be read: {error.strerror}") from None
    if found != upload["sha256"]:
        _remove(connection, settings, upload)
        raise InputError("what arrived differs from the file that was chosen (SHA-256), so none of it was loaded")
    connection.execute("UPDATE fastclick.uploads SET verified = true WHERE id = %s", [upload["id"]])


def delete(connection: Connection, settings: Settings, upload: Row) -> None:
    queue.stop(connection, "upload", upload["id"])
    _remove(connection, settings, upload)


def sweep(connection: Connection, settings: Settings) -> None:
    """Deletes what a job with `keep_raw: false` has loaded, and what was never finished."""
    with transaction(connection):
        _take_turn(connection)
        for upload in rows(connection, f"SELECT * FROM fastclick.uploads u WHERE NOT keep AND {_LOADED}"):
            _remove(connection, settings, upload)
        for upload in unfinished(connection, settings):
            path = path_of(settings, upload)
            if not path.exists() or time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                _remove(connection, settings, upload)


def _take_turn(connection: Connection) -> None:
    """Two uploads must not both be promised the same room."""
    connection.execute("LOCK fastclick.uploads IN SHARE ROW EXCLUSIVE MODE")


def _make_room(connection: Connection, settings: Settings, size: int) -> None:
    """Uploads that have been loaded make way, oldest first."""
    promised = sum(upload["size"] - upload["received"] for upload in unfinished(connection, settings))
    room = min(settings.max_disk - disk_used(connection), shutil.disk_usage(settings.uploads).free - promised)
    loaded = rows(connection, f"SELECT * FROM fastclick.uploads u WHERE {_LOADED} ORDER BY created_at")
    if size > (most := room + sum(upload["size"] for upload in loaded)):
        raise Refusal(
            413,
            f"there is room for {size_text(max(most, 0))}, and this has {size_text(size)}:"
            " delete unfinished or failed uploads, or wait until those in the queue are loaded",
        )
    for upload in loaded:
        if room < size:
            _remove(connection, settings, upload)
            room += upload["size"]


def _remove(connection: Connection, settings: Settings, upload: Row) -> None:
    path_of(settings, upload).unlink(missing_ok=True)
    connection.execute("DELETE FROM fastclick.uploads WHERE id = %s", [upload["id"]])
