"""Compiles nginx's log_format strings. The presets are written in this notation too."""

import re
from collections.abc import Mapping

from fastclick.errors import UsageError
from fastclick.formats.access import vocabulary as v
from fastclick.formats.access.layout import Escapes, Field, Layout, Piece, Trait, build
from fastclick.formats.access.meanings import SECONDS, Meaning

_OPENING = re.compile(r"\s*(?:log_format\s+\S+\s+)?(?:escape=(\w+)\s+)?")
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})", re.ASCII)
_ESCAPES: dict[str, Escapes] = {"default": "backslash", "json": "json", "none": "none"}

_VARIABLES = {
    "remote_addr": v.CLIENT,
    "remote_port": v.named("client_port"),
    "remote_user": v.REMOTE_USER,
    "time_local": v.LOCAL_TIME,
    "time_iso8601": Field(Meaning("time", spare="time_iso8601")),
    "msec": Field(Meaning("time", spare="msec", rank=-1, formats=("%s",))),
    "request": v.REQUEST,
    "request_method": v.METHOD,
    "request_uri": v.URI,
    "uri": v.PATH,
    "document_uri": v.PATH,
    "args": v.QUERY,
    "query_string": v.QUERY,
    "server_protocol": v.PROTOCOL,
    "status": v.STATUS,
    "body_bytes_sent": v.BYTES,
    "bytes_sent": v.fallback(v.BYTES, "bytes_sent"),
    "request_time": v.duration(SECONDS, "request_time"),
    "host": v.HOST,
    "server_name": v.fallback(v.HOST, "server_name"),
    "request_body": v.named("request_body", Trait.SPACED),
}


def compile_nginx(text: str) -> Layout:
    """Takes the string, or the whole directive with its `escape=` and its quoted pieces."""
    opening = _OPENING.match(text)
    assert opening
    mode, text = opening[1] or "default", text[opening.end() :]
    if mode not in _ESCAPES:
        raise UsageError(f"unknown escape={mode} in the nginx format; expected default, json or none")
    in_pieces = "log_format" in opening[0] or text.startswith("'")
    if in_pieces and re.fullmatch(rf"(?:(?:{_STRING})\s*)+;?\s*", text):
        text = "".join(piece[1:-1] for piece in re.findall(_STRING, text))
    text = re.sub(r"""\\(["'\\t])""", lambda escape: "\t" if escape[1] == "t" else escape[1], text)
    return build(pieces_of(text), _ESCAPES[mode])


def pieces_of(text: str, own: Mapping[str, Field] | None = None) -> list[Piece]:
    """`own` adds variables that nginx does not have."""
    pieces: list[Piece] = []
    at = 0
    for match in _VARIABLE.finditer(text):
        name = (match[1] or match[2]).lower()
        pieces += [text[at : match.start()], (own or {}).get(name) or _variable(name)]
        at = match.end()
    return [*pieces, text[at:]]


def _variable(name: str) -> Field:
    if name in _VARIABLES:
        return _VARIABLES[name]
    if name.startswith("http_"):
        return v.request_header(name.removeprefix("http_"))
    if name.startswith("upstream_") and not name.startswith(("upstream_http_", "upstream_cookie_")):
        return v.named(name, Trait.LIST)
    return v.named(name, Trait.SPACED if name.startswith(("sent_", "cookie_", "upstream_", "geoip")) else Trait.NONE)
