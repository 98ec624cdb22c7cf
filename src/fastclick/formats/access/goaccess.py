"""Compiles GoAccess's log-format strings, which match loosely: a value runs to the one character that follows it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from fastclick.formats.access import vocabulary as v
from fastclick.formats.access.layout import Field, Layout, Piece, Trait, build
from fastclick.formats.access.meanings import CLOCKS, MICROSECONDS, MILLISECONDS, NANOSECONDS, SECONDS, Meaning

_SPECIFIER = re.compile(r"~h\{[^}]*\}|%h:%\^|%.")
_EPOCHS = {"%*": "%3s", "%f": "%6s"}
_FIELDS = {
    "%h": v.CLIENT,
    "%h:%^": Field(Meaning("client_and_port", spare="remote_addr")),
    "%v": v.HOST,
    "%e": v.REMOTE_USER,
    "%r": v.REQUEST,
    "%m": v.METHOD,
    "%U": v.URI,
    "%q": v.QUERY,
    "%H": v.PROTOCOL,
    "%s": v.STATUS,
    "%b": v.BYTES,
    "%R": v.REFERER,
    "%u": v.USER_AGENT,
    "%C": v.named("cache_status"),
    "%K": v.named("ssl_protocol"),
    "%k": v.named("ssl_cipher"),
    "%M": v.named("content_type"),
    "%T": v.duration(SECONDS, "duration_s"),
    "%L": v.duration(MILLISECONDS, "duration_ms"),
    "%D": v.duration(MICROSECONDS, "duration_us"),
    "%n": v.duration(NANOSECONDS, "duration_ns"),
    "%z": v.time("%z"),
}


def compile_goaccess(text: str, time_format: str | None) -> Layout:
    """`time_format` holds the date format and then the time format."""
    text = text.removeprefix("log-format ").replace("\\t", "\t")
    # GoAccess has to skip the offset and the fraction of a time. Here they are read.
    text = re.sub(r"(%[tx])\.%\^", r"\1", text).replace("%t %^]", "%t %z]")
    layout = build(list(_pieces(text, time_format)), "backslash", runs="\t" not in text, loose=True)
    last = layout.fields[layout.known - 1]
    if last.meaning == v.SKIPPED.meaning and not last.closing and Trait.QUOTED not in last.traits:
        return replace(layout, fields=(*layout.fields[: layout.known - 1], replace(last, traits=Trait.TO_END)))
    return layout


def _pieces(text: str, time_format: str | None) -> Iterator[Piece]:
    at = 0
    for match in _SPECIFIER.finditer(text):
        yield text[at : match.start()]
        at = match.end()
        if match[0] != "%~":
            yield field_of(match[0], time_format)
        elif text[: match.start()][-1:] not in " \t":
            yield " "
    yield text[at:]


def field_of(specifier: str, time_format: str | None) -> Field:
    if specifier.startswith("~h"):
        return replace(v.CLIENT, traits=Trait.LIST | Trait.SPACED)
    if specifier == "%x":
        return v.time(_EPOCHS.get(time_format, time_format)) if time_format else v.time()
    if specifier in ("%d", "%t"):
        date, clock = _split(time_format or "")
        if specifier == "%d":
            return v.time(date) if date else v.time("%d/%b/%Y", "%F")
        return v.time(clock, f"{clock}.%f", f"{clock}.%f%z") if clock else v.time(*CLOCKS)
    return _FIELDS.get(specifier, v.SKIPPED)


def _split(time_format: str) -> tuple[str, str]:
    clock = re.search(r"[ :T_-]*(%[HTRIkl].*)", time_format)
    return (time_format[: clock.start()], clock[1]) if clock else (time_format, "")
