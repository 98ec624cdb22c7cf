"""Puts the routes together behind the guard, turns errors into answers, and serves."""

import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from psycopg.errors import DataError, QueryCanceled
from starlette.exceptions import HTTPException

from fastclick.errors import FastclickError, UsageError
from fastclick.postgres.connection import ServerError, connect, explain, friendly_errors
from fastclick.web import api, pages, store, tus
from fastclick.web.dispatcher import Dispatcher
from fastclick.web.guard import Guard
from fastclick.web.settings import Settings

CLOSING_SECONDS = 2  # for requests under way; an upload that is cut off resumes


def serve(settings: Settings, host: str, port: int, ready: Callable[[int], None]) -> None:
    """Runs until it is interrupted. `ready` is told the port."""
    app = Guard(_build(settings), settings)
    config = uvicorn.Config(
        app,
        log_level="warning",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=CLOSING_SECONDS,
    )
    with _listen(host, port) as listener, friendly_errors():
        with connect(settings.dsn) as connection:
            store.prepare(connection)
        with suppress(KeyboardInterrupt), Dispatcher(settings):
            ready(listener.getsockname()[1])
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FastclickError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def _build(settings: Settings) -> FastAPI:
    # The generated documentation is off: it would fetch its scripts from elsewhere.
    app = FastAPI(openapi_url=None)
    app.state.settings = settings
    for router in api.router, tus.router, pages.router:
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("fastclick.web", "static")]))
    for kind in FastclickError, ServerError, RequestValidationError, HTTPException:
        app.add_exception_handler(kind, _answer_error)
    return app


def _answer_error(request: Request, error: Exception) -> Response:
    status, message = _explain(error)
    if request.url.path.startswith(tus.router.prefix):
        return JSONResponse({"error": message}, status, {"Tus-Resumable": tus.VERSION, "Tus-Version": tus.VERSION})
    if request.url.path.startswith("/api/") or "hx-request" in request.headers:
        return JSONResponse({"error": message}, status)
    return pages.render(request, "error", status, message=message)


def _explain(error: Exception) -> tuple[int, str]:
    match error:
        case store.Refusal():
            return error.status, str(error)
        case UsageError():
            return 400, str(error)
        case RequestValidationError():
            return 400, "; ".join(f"{mistake['loc'][-1]}: {mistake['msg']}" for mistake in error.errors())
        case HTTPException():
            return error.status_code, error.detail
        case QueryCanceled():
            return 504, (
                f"the database took over {store.STATEMENT_SECONDS} seconds. For results, choose fewer days,"
                " and have an index made on the table's time column"
            )
        case DataError():
            return 400, explain(error)
        case ServerError():
            return 503, f"the database answered: {explain(error)}"
    return 503, str(error)
