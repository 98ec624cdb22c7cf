"""Access logs in JSON or CSV: which of their named values fill the standard fields."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastclick._core import FieldMap, JsonLogParser, field_key
from fastclick.errors import UsageError
from fastclick.formats.access import goaccess
from fastclick.formats.access.meanings import MICROSECONDS, Meaning, Unit, other, settle
from fastclick.plan import Plan


@dataclass(frozen=True)
class NamedLog:
    name: str
    # By paths, as alternatives. Of two entries that fill the same field, the later wins.
    meanings: Mapping[tuple[str, ...], Meaning]
    marker: tuple[str, str, str] | None = None  # as JsonLogParser takes it
    signature: tuple[str, ...] = ()  # the columns by which a CSV header is known

    @cached_property
    def _map(self) -> FieldMap:
        return FieldMap(list(self.meanings.values()))

    def json_parser(self, plan: Plan, prefixed: bool = False) -> JsonLogParser:
        return JsonLogParser(plan, self._map, list(self.meanings), self.marker, prefixed)

    def for_header(self, names: Sequence[str]) -> FieldMap:
        known = {field_key(path): meaning for paths, meaning in self.meanings.items() for path in paths}
        return FieldMap(settle([known.get(field_key(name)) or other(name) for name in names]))


# Caddy writes seconds with a fraction, or else whole nanoseconds, and no request takes under a microsecond.
_SECONDS_OR_NANOSECONDS = Unit(3, -6, 1000)

CADDY = NamedLog(
    "caddy",
    {
        ("ts",): Meaning("time"),
        ("request/remote_addr",): Meaning("client_and_port"),
        ("request/client_ip", "request/remote_ip"): Meaning("client"),
        ("user_id",): Meaning(name="remote_user"),
        ("request/host",): Meaning(name="host"),
        ("request/method",): Meaning(name="method"),
        ("request/uri",): Meaning("uri"),
        ("request/proto",): Meaning(name="protocol"),
        ("status",): Meaning(name="status"),
        ("size",): Meaning(name="bytes"),
        ("request/headers/Referer/1",): Meaning(name="referer"),
        ("request/headers/User-Agent/1",): Meaning(name="user_agent"),
        ("duration",): Meaning("duration", unit=_SECONDS_OR_NANOSECONDS),
    },
    marker=("request/uri", "logger", "http.log.access"),
)
CLOUDFLARE = NamedLog(
    "cloudflare",
    {
        ("EdgeStartTimestamp",): Meaning("time"),
        ("EdgeEndTimestamp",): Meaning("end_time"),
        ("ClientIP",): Meaning("client"),
        ("ClientRequestHost",): Meaning(name="host"),
        ("ClientRequestMethod",): Meaning(name="method"),
        ("ClientRequestPath",): Meaning(name="path", spare="ClientRequestPath", rank=1),
        ("ClientRequestURI",): Meaning("uri"),
        ("ClientRequestProtocol",): Meaning(name="protocol"),
        ("EdgeResponseStatus",): Meaning(name="status"),
        ("EdgeResponseBytes",): Meaning(name="bytes"),
        ("ClientRequestReferer",): Meaning(name="referer"),
        ("ClientRequestUserAgent",): Meaning(name="user_agent"),
    },
    signature=("EdgeStartTimestamp", "ClientRequestURI"),
)
GCS = NamedLog(
    "gcs",
    {
        ("time_micros",): Meaning("time", formats=("%6s",)),
        ("c_ip",): Meaning("client"),
        ("cs_host",): Meaning(name="host"),
        ("cs_method",): Meaning(name="method"),
        ("cs_uri",): Meaning("uri"),
        ("sc_status",): Meaning(name="status"),
        ("sc_bytes",): Meaning(name="bytes"),
        ("cs_referer",): Meaning(name="referer"),
        ("cs_user_agent",): Meaning(name="user_agent"),
        ("time_taken_micros",): Meaning("duration", unit=MICROSECONDS),
    },
    signature=("time_micros", "cs_uri", "sc_status"),
)


def for_columns(names: Sequence[str], format: str | None) -> NamedLog | None:
    """The log that a CSV header belongs to. With --format csv it is plain CSV all the same."""
    keys = set(map(field_key, names))
    for log in (GCS, CLOUDFLARE):
        if format == log.name or format is None and keys.issuperset(map(field_key, log.signature)):
            return log
    return None


def compile_goaccess_json(text: str, time_format: str | None) -> NamedLog:
    """A GoAccess format that is a JSON object, with a specifier in each value."""
    try:
        template = json.loads(text)
    except ValueError as error:
        raise UsageError(f"the GoAccess format starts like JSON, but is not: {error}") from None
    found = {(path,): meaning for path, value in _strings(template, "") if (meaning := _meaning(value, time_format))}
    return NamedLog("goaccess", dict(zip(found, settle(list(found.values())), strict=True)))


def _strings(node: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, str):
        yield path.lstrip("/"), node
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node, 1):
            yield from _strings(child, f"{path}/{key}")


def _meaning(text: str, time_format: str | None) -> Meaning | None:
    specifiers = [each for each in re.findall(r"~h\{[^}]*\}|%h:%\^|%.", text) if each not in ("%^", "%~", "%z")]
    if specifiers == ["%d", "%t"]:
        return Meaning("time")
    if len(specifiers) > 1:
        raise UsageError(f"the GoAccess format has {text!r} as one JSON value; expected one specifier, or %d and %t")
    meaning = goaccess.field_of(specifiers[0], time_format).meaning if specifiers else Meaning()
    return None if meaning == Meaning() else meaning
