"""The W3C extended format of IIS, CloudFront and others, whose directives describe the lines that follow them."""

import re
from dataclasses import replace
from functools import lru_cache

from fastclick._core import LineMatcher
from fastclick.errors import InputError
from fastclick.formats.access import vocabulary as v
from fastclick.formats.access.layout import MAX_FIELDS, Escapes, Field, Layout, Piece, Trait, build
from fastclick.formats.access.meanings import CLOCKS, MICROSECONDS, MILLISECONDS, SECONDS, Meaning, Unit, snake_case

IIS_FIELDS = (
    "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status"
    " sc-substatus sc-win32-status time-taken"
)
CLOUDFRONT_FIELDS = (
    "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent)"
    " cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken"
    " x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type cs-protocol-version fle-status"
    " fle-encrypted-fields c-port time-to-first-byte x-edge-detailed-result-type sc-content-type sc-content-len"
    " sc-range-start sc-range-end"
)

_DIRECTIVE = re.compile(rb"#(software|fields|date|start-date|gmt-offset):", re.IGNORECASE)
_DATE = v.time("%F", "%d-%b-%Y", "%d/%b/%Y")
_TIME = v.time(*CLOCKS)
_BYTES = Field(Meaning(name="bytes", spare="sc_bytes"), Trait.NUMBER)
_FIELDS = {
    "date": _DATE,
    "time": _TIME,
    "date_local": v.fallback(_DATE, "date_local"),
    "time_local": v.fallback(_TIME, "time_local"),
    "c_ip": v.CLIENT,
    "c_dns": v.fallback(v.CLIENT, "c_dns"),
    "x_forwarded_for": v.fallback(v.CLIENT, "x_forwarded_for", 2),
    "cs_username": v.REMOTE_USER,
    "c_auth_id": v.fallback(v.REMOTE_USER, "c_auth_id"),
    "x_host_header": v.HOST,
    "cs_host": v.fallback(v.HOST, "cs_host"),
    "cs_method": v.METHOD,
    "cs_uri_stem": v.fallback(v.PATH, "cs_uri_stem", 0),
    "cs_uri": v.fallback(v.URI, "cs_uri"),
    "cs_uri_query": v.QUERY,
    "cs_version": v.PROTOCOL,
    "cs_protocol_version": v.PROTOCOL,
    "sc_status": v.STATUS,
    "sc_bytes": _BYTES,
    "bytes": v.fallback(_BYTES, "bytes"),
    "cs_referer": v.REFERER,
    "cs_referrer": v.REFERER,
    "c_referrer": v.REFERER,
    "cs_user_agent": v.USER_AGENT,
    "c_user_agent": v.USER_AGENT,
    "timetakenms": v.duration(MILLISECONDS, "timetakenms"),
    "s_port": v.named("s_port", Trait.NUMBER),
}
# The draft counts time-taken in seconds, with a fraction; most servers that write whole numbers follow IIS.
_SECONDS_OR_MILLISECONDS = Unit(3, 0)


class Directives:
    """The directives in force at one place in a file. The line parser hands over each one that it meets."""

    def __init__(self, cloudfront: bool) -> None:
        self._cloudfront = cloudfront
        self._lines: dict[bytes, bytes] = {}

    def read(self, line: bytes) -> bool:
        """False for a remark, or another directive that changes nothing."""
        directive = _DIRECTIVE.match(line)
        if directive:
            self._lines[directive[1].lower()] = line
        return directive is not None

    def context(self) -> bytes:
        return b"".join(line + b"\n" for line in self._lines.values())

    def matchers(self) -> tuple[LineMatcher, LineMatcher | None]:
        """The declared layout, and another for lines that do not match it.

        Lines of IIS's default layout turn up under any header where logs were cut and joined.
        """
        software = self._value(b"software").lower()
        fields = self._value(b"fields") or (CLOUDFRONT_FIELDS if self._cloudfront else IIS_FIELDS)
        if self._cloudfront or "x-edge-" in fields:
            dialect = "cloudfront"
        elif "internet information" in software or not self._value(b"fields"):
            dialect = "iis"
        else:
            dialect = "oracle" if "oracle" in software else "other"
        declared = layout_of(fields, dialect, self._given_time(fields))
        return declared.matcher, default_iis().matcher if dialect == "iis" else None

    def _value(self, name: bytes) -> str:
        return self._lines.get(name, b"").partition(b":")[2].decode(errors="replace").strip()

    def _given_time(self, fields: str) -> tuple[str, str]:
        names = fields.lower().split()
        offset = self._value(b"gmt-offset") or ("+0000" if "time" in names else "")
        format = "%z" if offset else ""
        if "date" in names or "date-local" in names:
            return format, offset
        date = (self._value(b"date") or self._value(b"start-date")).partition(" ")[0]
        if not date:
            return format, offset
        date_format = "%F" if date[:4].isdigit() else "%d/%b/%Y" if "/" in date else "%d-%b-%Y"
        return f"{date_format} {format}".strip(), f"{date} {offset}".strip()


@lru_cache(maxsize=64)
def layout_of(fields: str, dialect: str, given_time: tuple[str, str]) -> Layout:
    names = fields.split()
    if len(names) > MAX_FIELDS:
        raise InputError(f"#Fields names {len(names):,} fields; the limit is {MAX_FIELDS:,}")
    pieces: list[Piece] = []
    for name in names:
        pieces += ["\t" if dialect == "cloudfront" else " ", _field(snake_case(name), dialect)]
    escapes: dict[str, Escapes] = {"cloudfront": "percent", "iis": "none"}
    layout = build(pieces[1:], escapes.get(dialect, "doubled"), runs=dialect != "cloudfront")
    return replace(layout, given_time=given_time)


@lru_cache(maxsize=1)
def default_iis() -> Layout:
    """For lines that no header describes, so every field must be there, and no more."""
    layout = layout_of(IIS_FIELDS, "iis", ("%z", "+0000"))
    *first, last = layout.fields[: layout.known]
    return replace(layout, fields=(*first, replace(last, traits=Trait.NUMBER | Trait.TO_END)), required=layout.known)


def default_cloudfront() -> Layout:
    return layout_of(CLOUDFRONT_FIELDS, "cloudfront", ("%z", "+0000"))


def _field(name: str, dialect: str) -> Field:
    if name == "time_taken":
        unit = {"cloudfront": SECONDS, "oracle": MICROSECONDS}.get(dialect, _SECONDS_OR_MILLISECONDS)
        return v.duration(unit, name)
    field = _FIELDS.get(name) or v.named(name)
    traits = field.traits & Trait.NUMBER
    if dialect not in ("iis", "cloudfront"):
        traits |= Trait.MAYBE_QUOTED
    if field == v.USER_AGENT:
        traits |= Trait.ENCODED_TWICE if dialect == "cloudfront" else Trait.PLUS_IS_SPACE
    return replace(field, traits=traits)
