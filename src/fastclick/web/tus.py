"""Receives uploads by tus 1.0.0: the core protocol, with the extensions creation and termination.

Chunks go to disk as they arrive, each byte at its own offset. So a request that hangs on a dead connection needs no
lock against the one that resumes it: at worst both write the same bytes to the same place.
"""

import base64
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Header, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from fastclick.postgres.views import Row
from fastclick.web import store, uploads
from fastclick.web.choices import Choices
from fastclick.web.needs import Database, Given
from fastclick.web.settings import Settings
from fastclick.web.store import Refusal

VERSION = "1.0.0"
Count = Annotated[int, Header(ge=0)]


def _check_version(request: Request) -> None:
    if request.method != "OPTIONS" and request.headers.get("tus-resumable") != VERSION:
        raise Refusal(412, f"uploads need the header Tus-Resumable: {VERSION}")


router = APIRouter(prefix="/api/uploads", dependencies=[Depends(_check_version)])


def _reply(status: int, **headers: object) -> Response:
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Response(status_code=status, headers={"tus-resumable": VERSION, **named})


@router.options("")
def describe(settings: Given) -> Response:
    return _reply(204, tus_version=VERSION, tus_extension="creation,termination", tus_max_size=settings.max_upload)


@router.post("")
def create(db: Database, settings: Given, upload_length: Count, upload_metadata: Annotated[str, Header()]) -> Response:
    try:
        pairs = (pair.strip().partition(" ") for pair in upload_metadata.split(","))
        metadata = {key: base64.b64decode(value, validate=True).decode() for key, _, value in pairs}
        choices = Choices.model_validate(json.loads(metadata.get("options", "{}")))
    except ValueError:
        raise Refusal(400, "Upload-Metadata is not base64, or its `options` are not the JSON of an import's") from None
    sha256 = metadata.get("sha256", "").lower()
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise Refusal(400, "Upload-Metadata needs the file's `sha256`, in hexadecimal")
    upload = uploads.begin(
        db, settings, metadata.get("filename", "")[-255:] or "upload", upload_length, sha256, choices
    )
    return _reply(201, location=f"{router.prefix}/{upload['id']}")


@router.head("/{id}")
def offset(settings: Given, id: UUID) -> Response:
    upload, received = _settle(settings, id)
    return _reply(200, upload_offset=received, upload_length=upload["size"])


@router.patch("/{id}")
async def append(request: Request, settings: Given, id: UUID, upload_offset: Count) -> Response:
    if request.headers.get("content-type") != "application/offset+octet-stream":
        raise Refusal(415, "a chunk needs the header Content-Type: application/offset+octet-stream")
    upload, position = await run_in_threadpool(_settle, settings, id)
    if upload_offset != position:
        raise Refusal(409, f"the upload is at offset {position}")
    if position < upload["size"]:
        with suppress(ClientDisconnect):
            await _receive(request, uploads.path_of(settings, upload), position, upload["size"])
    _, position = await run_in_threadpool(_settle, settings, id)
    return _reply(204, upload_offset=position)


@router.delete("/{id}")
def terminate(db: Database, settings: Given, id: UUID) -> Response:
    uploads.delete(db, settings, uploads.get(db, id))
    return _reply(204)


async def _receive(request: Request, path: Path, position: int, size: int) -> None:
    async for chunk in request.stream():
        if position + len(chunk) > size:
            raise Refusal(413, "that is more than the upload's length")
        if chunk:
            await run_in_threadpool(_write, path, position, chunk)
            position += len(chunk)


def _write(path: Path, position: int, chunk: bytes) -> None:
    # Were a hanging request to hold the file open, the load would take it for unfinished and keep back its last line.
    try:
        with path.open("r+b") as file:
            file.seek(position)
            file.write(chunk)
    except OSError as error:
        raise Refusal(507, f"the upload cannot be stored: {error.strerror}") from None


def _settle(settings: Settings, id: UUID) -> tuple[Row, int]:
    """An upload and its offset. One that has all arrived is queued, also if a crash came before that."""
    with store.session(settings.dsn) as connection:
        upload = uploads.get(connection, id)
        if (received := uploads.received(settings, upload)) is None:
            raise Refusal(410, "the upload's file is gone")
        if received == upload["size"] and not upload["complete"]:
            uploads.enqueue(connection, upload, upload["name"])
    return upload, received
