"""The JSON API. The page makes all of its changes through it."""

from collections.abc import Iterator
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from fastclick.postgres.views import LedgerView, Row, Scope, open_ledger, original_bytes
from fastclick.web import guard, imports, queue, uploads
from fastclick.web.choices import Text
from fastclick.web.needs import Database, Given
from fastclick.web.store import Refusal, required

DOWNLOAD_PIECE = 256 << 10
Limit = Annotated[int, Query(ge=1, le=1000)]

router = APIRouter(prefix="/api")


class Retry(BaseModel, extra="forbid"):
    table: Annotated[Text, Field(min_length=1)]
    run: int | None = None
    time_format: Text = ""
    overwrite: bool = False


def scope_of(table: str | None, run: int | None) -> Scope:
    return Scope([table] if table else (), run)


@router.post("/session", status_code=204)
def sign_in(request: Request, response: Response, settings: Given) -> None:
    if not guard.has_token(request, settings.token):  # a cookie must not renew itself
        raise Refusal(401, "the token is wrong or missing")
    guard.open_session(request, response, settings.token)


@router.delete("/session", status_code=204)
def sign_out(request: Request, response: Response) -> None:
    response.delete_cookie(guard.cookie_name(request))


@router.get("/imports")
def list_imports(db: Database) -> list[Row]:
    return imports.listed(db)


@router.post("/imports", status_code=201)
def create_import(db: Database, settings: Given, given: imports.Import) -> Row:
    return imports.save(db, settings, given, None)


@router.put("/imports/{id}")
def edit_import(db: Database, settings: Given, id: int, given: imports.Import) -> Row:
    return imports.save(db, settings, given, id)


@router.delete("/imports/{id}", status_code=204)
def delete_import(db: Database, id: int) -> None:
    imports.delete(db, id)


@router.post("/imports/{id}/run", status_code=202)
def run_import(db: Database, id: int) -> Row:
    return imports.run(db, id)


@router.post("/uploads/{id}/run", status_code=202)
def run_upload(db: Database, id: UUID) -> Row:
    upload = uploads.get(db, id)
    if not upload["complete"]:
        raise Refusal(409, "the upload has not all arrived")
    return uploads.enqueue(db, upload, upload["name"])


@router.get("/tasks")
def list_tasks(db: Database, kind: queue.Kind | None = None, limit: Limit = 50) -> list[Row]:
    return queue.latest(db, kind, limit)


@router.get("/tasks/{id}")
def show_task(db: Database, id: int) -> Row:
    return queue.get(db, id)


@router.post("/tasks/{id}/stop")
def stop_task(db: Database, id: int) -> Row:
    queue.stop(db, "id", id)
    return queue.get(db, id)


@router.get("/runs")
def list_runs(db: Database, limit: Limit = 50) -> list[Row]:
    runs = LedgerView(db, Scope()).runs(limit)
    titles = queue.titles_of_runs(db, [run["id"] for run in runs])
    return [{**run, "title": titles.get(run["id"])} for run in runs]


@router.get("/runs/{id}")
def show_run(db: Database, id: int) -> Row:
    ledger = LedgerView(db, Scope(run=id))
    return {**required(ledger.runs(1), "run"), "files": ledger.files(1000)}


@router.get("/rejects")
def count_rejects(db: Database, table: Text | None = None, run: int | None = None) -> list[Row]:
    return LedgerView(db, scope_of(table, run)).reject_counts()


@router.get("/rejects/download")
def download_rejects(settings: Given, table: Text | None = None, run: int | None = None) -> Response:
    """The original bytes, under a type and a name that neither a browser nor a spreadsheet will run."""

    def pieces() -> Iterator[bytes]:
        piece = bytearray()
        with open_ledger(settings.dsn, scope_of(table, run)) as ledger:
            for line in original_bytes(ledger.rejects()):
                piece += line
                if len(piece) >= DOWNLOAD_PIECE:
                    yield bytes(piece)
                    piece.clear()
        yield bytes(piece)

    headers = {"Content-Disposition": 'attachment; filename="rejects.txt"'}
    return StreamingResponse(pieces(), headers=headers, media_type="application/octet-stream")


@router.post("/rejects/retry", status_code=202)
def retry_rejects(db: Database, given: Retry) -> Row:
    if not count_rejects(db, given.table, given.run):
        raise Refusal(404, "there are no such rejects")
    return queue.add(db, "retry", f"Retry of {given.table}", given.model_dump())
