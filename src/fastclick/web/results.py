"""The numbers on the results pages. Each looks at a bounded window of days, and lists only the largest of anything."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import Any

from fastclick.errors import UsageError
from fastclick.options import Options
from fastclick.postgres import rollups
from fastclick.postgres.connection import Connection
from fastclick.postgres.rollups import Cube, Question, Term
from fastclick.postgres.views import Row

DEFAULT_DAYS = 30
MOST_DAYS = 366
TOP = 10
TOP_OF_CRAWL = 25
LONG_LIST = 1000
STATUS_COLUMNS = 7
STATUS_CLASSES = ("2xx", "3xx", "4xx", "5xx", "other")

# What a table needs to have a job's results, and the columns that they can be narrowed by.
_NEEDS = {
    "clicks": ["timestamp", "affiliate_id", "campaign_id"],
    "crawl": ["date", "hour", "bot", "url", "status", "hits"],
}
FILTERS = {
    "clicks": ("affiliate_id", "campaign_id", "conversion_status", "user_agent"),
    "crawl": ("project", "bot", "status", "url"),
}


@dataclass(frozen=True)
class Slice:
    """The part of a table that a page looks at."""

    connection: Connection
    cube: Cube
    first: date
    last: date  # included
    where: Mapping[str, Sequence[str] | None]

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(number) for number in range((self.last - self.first).days + 1)]

    def ask(self, *by: str, limit: int = 5000) -> list[Row]:
        start = datetime.combine(self.first, time())
        question = Question(by, self.where, start, start + timedelta(len(self.days)), limit=limit)
        return list(chain.from_iterable(rollups.ask(self.connection, self.cube, question)))


def tables_for(connection: Connection, job: str) -> list[str]:
    """The loaded tables that this role may read, and that have the job's columns."""
    found = connection.execute(
        "SELECT name FROM fastclick.targets WHERE has_table_privilege(relation, 'SELECT') AND %s::name[] <@ ARRAY ("
        "SELECT attname FROM pg_attribute WHERE attrelid = relation) AND to_regclass(name) = relation ORDER BY id",
        [_NEEDS[job]],
    )
    return [name for (name,) in found]


def slice_of(
    connection: Connection, job: str, table: str, first: date | None, last: date | None, given: Mapping[str, str]
) -> Slice:
    cube = rollups.find_cube(connection, Options.of(job=job, table=table))
    if last is None:
        last = rollups.last_day(connection, cube) or date.today()
    if not date(1970, 1, 1) <= last <= date(9000, 1, 1):
        raise UsageError(f"the last day, {last}, is out of range")
    first = first or last - timedelta(DEFAULT_DAYS - 1)
    if not 0 <= (last - first).days < MOST_DAYS:
        raise UsageError(f"choose from 1 to {MOST_DAYS} days, with the first day not after the last")
    return Slice(connection, cube, first, last, {name: [given[name]] for name in FILTERS[job] if name in given})


def clicks(part: Slice) -> dict[str, Any]:
    """Each list costs a pass over the window, so the page fetches them once its charts are shown."""
    part = _with_click_measures(part)
    measures = part.cube.measures
    found = {row["date"]: row for row in part.ask("date")}
    days = [found.get(day) or {"date": day, **dict.fromkeys(measures, 0)} for day in part.days]
    return {
        "total": {name: sum(day[name] for day in days) for name in measures},
        "days": days,
        "lists": [name for name in FILTERS["clicks"] if name in part.cube.axes],
    }


def top_clicks(part: Slice, axis: str, long: bool) -> dict[str, Any]:
    most = LONG_LIST if long else TOP
    return {"most": most, "rows": _with_click_measures(part).ask(axis, limit=most)}


def _with_click_measures(part: Slice) -> Slice:
    axes = part.cube.axes
    paid = "conversion_value" in axes and axes["conversion_value"].kind != "text"
    measures = {
        "clicks": Term("count(*)", "int8"),
        "conversions": Term("count(*) FILTER (WHERE conversion_value <> 0)" if paid else "0", "int8"),
        "value": Term("coalesce(sum(conversion_value), 0)" if paid else "0", "numeric"),
    }
    return replace(part, cube=replace(part.cube, measures=measures))


def crawl(part: Slice, long: bool) -> dict[str, Any]:
    """Of crawlers alone, unless the page asks for people, who have no bot's name."""
    part = replace(part, where={"bot": None, **part.where})
    most = LONG_LIST if long else TOP_OF_CRAWL
    by_day: dict[date, Counter[str]] = defaultdict(Counter)
    for row in part.ask("date", "status", limit=MOST_DAYS * 1000):
        by_day[row["date"]][status_class(row["status"])] += row["hits"]
    by_bot: dict[str, Counter[int]] = defaultdict(Counter)
    for row in part.ask("bot", "status"):
        by_bot[row["bot"]][row["status"]] += row["hits"]
    bots = sorted(by_bot.items(), key=lambda pair: -pair[1].total())
    statuses = sorted(status for status, _ in sum(by_bot.values(), Counter[int]()).most_common(STATUS_COLUMNS))
    total = sum(by_day.values(), Counter[str]())
    return {
        "total": {"hits": total.total(), **{name: total[name] for name in STATUS_CLASSES}},
        "days": [{"date": day, **{name: by_day[day][name] for name in STATUS_CLASSES}} for day in part.days],
        "most": most,
        "statuses": statuses,
        "bots": [{"bot": bot, "hits": hits.total(), "statuses": dict(hits)} for bot, hits in bots[:most]],
        "urls": part.ask("url", "status", limit=most),
        "projects": part.ask("project", limit=TOP) if "project" in part.cube.axes else [],
    }


def status_class(status: object) -> str:
    name = f"{str(status)[:1]}xx"
    return name if name in STATUS_CLASSES else "other"
