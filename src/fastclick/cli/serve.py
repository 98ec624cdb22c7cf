"""`fastclick serve`."""

import os
import re
import secrets
from pathlib import Path
from typing import Annotated

from typer import Option

from fastclick.cli import common
from fastclick.errors import FastclickError, UsageError, missing_extra
lazy from fastclick.cli.display import say
lazy from fastclick.jobs.jobfile import built_in_names, load_job
lazy from fastclick.postgres.private import home
lazy from fastclick.web.settings import Settings

SHORTEST_TOKEN = 16


@common.with_flags(common.SERVER)
def serve(
    dsn: str | None,
    folder: Annotated[
        list[Path] | None,
        Option(metavar="PATH", exists=True, file_okay=False, help="A folder that imports may read. Repeatable."),
    ] = None,
    job: Annotated[list[Path] | None, Option(metavar="FILE", help="A job file to offer. Repeatable.")] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8765,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A host name that the page is reached by. Repeatable.")
    ] = None,
    uploads: Annotated[Path | None, Option(metavar="PATH", help="The folder for uploads.")] = None,
    max_upload: Annotated[str, Option(metavar="SIZE", help="The largest upload.")] = "20GB",
    max_disk: Annotated[str, Option(metavar="SIZE", help="The most that uploads take together.")] = "50GB",
    slots: Annotated[int, Option(metavar="N", min=2, max=32, help="Imports that run at once.")] = 2,
) -> None:
    """Serve a web page for imports, uploads and results."""
    given_token = _given_token()
    settings = Settings(
        dsn=dsn,
        token=given_token or secrets.token_urlsafe(24),
        host_names=[host, *(allow_host or ())],
        folders=[path.resolve() for path in folder or ()],
        jobs=_offered(job or []),
        max_upload=_size("--max-upload", max_upload),
        max_disk=_size("--max-disk", max_disk),
        uploads=_upload_folder(uploads),
        slots=slots,
    )

    def ready(port: int) -> None:
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        if given_token:
            say(f"serving at {address}/ with the token in FASTCLICK_TOKEN")
        else:
            # A browser sends no fragment, so the token reaches no log.
            say(f"serving at {address}/login#{settings.token}\ntoken: {settings.token}")

    try:
        from fastclick.web import app
    except ModuleNotFoundError:
        raise missing_extra("serve", "web") from None
    app.serve(settings, host, port, ready)


def _given_token() -> str:
    token = os.environ.get("FASTCLICK_TOKEN", "").strip()
    if token and not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},}}", token):
        raise UsageError(f"FASTCLICK_TOKEN needs {SHORTEST_TOKEN} or more ASCII characters, and no spaces")
    return token


def _offered(files: list[Path]) -> dict[str, str]:
    offered = {name: name for name in built_in_names()}
    for file in files:
        path = str(file.absolute())
        load_job(path)
        if offered.setdefault(file.name, path) != path:
            raise UsageError(f"two jobs are named {file.name}: rename one")
    return offered


def _size(flag: str, text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGT]?)B?", text.upper())):
        raise UsageError(f"{flag} expects a size such as 500MB or 20GB, and got {text!r}")
    return int(float(match[1]) * 1000 ** ["", *"KMGT"].index(match[2]))


def _upload_folder(given: Path | None) -> Path:
    folder = (given or home() / "uploads").absolute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise FastclickError(f"cannot make {folder}: {error.strerror}; --uploads names another folder") from None
    return folder
