"""The pages. They only read; Jinja escapes whatever they show."""

from datetime import date
from itertools import islice
from typing import Any, Literal
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from fastclick.postgres.views import LedgerView
from fastclick.web import api, charts, display, imports, queue, results, uploads
from fastclick.web.choices import Text
from fastclick.web.needs import Database, Given
from fastclick.web.store import Refusal

RUNS_SHOWN = 40
TASKS_SHOWN = 20
REJECTS_SHOWN = 20
SCHEDULES = {
    "": "Only when I run it",
    "*/5 * * * *": "Every 5 minutes",
    "*/15 * * * *": "Every 15 minutes",
    "0 * * * *": "Every hour",
    "0 3 * * *": "Every day at 03:00 UTC",
}

router = APIRouter()

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("fastclick.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "count": display.count_text,
    "money": display.money_text,
    "short": display.short_text,
    "size": display.size_text,
    "span": display.span_text,
    "relative": display.relative_text,
    "clipped": display.clipped_text,
    "schedule": lambda schedule: SCHEDULES.get(schedule) or f"{imports.describe_schedule(schedule)} (UTC)",
    "status_class": results.status_class,
}
_templates.globals |= {"bar_chart": charts.bar_chart}


def render(request: Request, name: str, status: int = 200, **values: Any) -> HTMLResponse:
    def link(path: str = "", **changes: object) -> str:
        """This page's query with some parameters changed. None removes one."""
        query = {key: value for key, value in {**request.query_params, **changes}.items() if value is not None}
        return (path or request.url.path) + (f"?{urlencode(query)}" if query else "")

    page = _templates.get_template(f"{name}.html")
    return HTMLResponse(page.render(values, page=name, link=link, query=request.query_params), status)


@router.get("/login")
def login(request: Request) -> HTMLResponse:
    return render(request, "login")


@router.get("/")
def overview(request: Request, db: Database) -> HTMLResponse:
    runs = api.list_runs(db, RUNS_SHOWN)
    rates = [
        {**run, "rate": run["records"] / run["seconds"]} for run in reversed(runs) if run["records"] and run["seconds"]
    ]
    return render(request, "imports", imports=imports.listed(db), runs=runs, rates=rates)


@router.get("/imports/new")
def new_import(request: Request, settings: Given) -> HTMLResponse:
    return render(request, "import", saved={}, jobs=settings.jobs, folders=settings.folders, schedules=SCHEDULES)


@router.get("/imports/{id}")
def edit_import(request: Request, db: Database, settings: Given, id: int) -> HTMLResponse:
    saved = imports.get(db, id)
    return render(request, "import", saved=saved, jobs=settings.jobs, folders=settings.folders, schedules=SCHEDULES)


@router.get("/uploads")
def list_uploads(request: Request, db: Database, settings: Given) -> HTMLResponse:
    return render(
        request,
        "uploads",
        jobs=settings.jobs,
        max_upload=settings.max_upload,
        max_disk=settings.max_disk,
        used=uploads.disk_used(db),
        unfinished=uploads.unfinished(db, settings),
        tasks=queue.latest(db, "upload", TASKS_SHOWN),
    )


@router.get("/rejects")
def list_rejects(request: Request, db: Database, table: Text | None = None, run: int | None = None) -> HTMLResponse:
    ledger = LedgerView(db, api.scope_of(table, run))
    samples = list(islice(ledger.rejects(), REJECTS_SHOWN))
    retries = queue.latest(db, "retry", 3)
    return render(request, "rejects", counts=ledger.reject_counts(), samples=samples, retries=retries, run=run)


@router.get("/results/{job}")
def show_results(
    request: Request,
    db: Database,
    job: Literal["clicks", "crawl"],
    table: str | None = None,
    first: date | None = None,
    last: date | None = None,
    long: bool = False,
) -> HTMLResponse:
    tables = results.tables_for(db, job)
    if table is not None and table not in tables:
        raise Refusal(404, "there are no results for that table")
    if not tables:
        return render(request, "no_results", job=job)
    part = results.slice_of(db, job, table or tables[0], first, last, request.query_params)
    numbers = results.clicks(part) if job == "clicks" else results.crawl(part, long)
    return render(request, job, part=part, tables=tables, **numbers)


@router.get("/results/clicks/{axis}")
def show_top_clicks(
    request: Request, db: Database, axis: str, table: str, until: date, first: date | None = None, long: bool = False
) -> HTMLResponse:
    """`until` is the last day as the page found it. It is not named `last`, which would stick to the list's links."""
    if axis not in results.FILTERS["clicks"] or table not in results.tables_for(db, "clicks"):
        raise Refusal(404, "there is no such list")
    part = results.slice_of(db, "clicks", table, first, until, request.query_params)
    return render(request, "top_clicks", axis=axis, **results.top_clicks(part, axis, long))
