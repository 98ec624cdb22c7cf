"""Compiles Apache's LogFormat strings."""

import re
from collections.abc import Iterator

from fastclick.errors import UsageError
from fastclick.formats.access import vocabulary as v
from fastclick.formats.access.layout import Field, Layout, Piece, Trait, build
from fastclick.formats.access.meanings import MICROSECONDS, MILLISECONDS, SECONDS, snake_case

_CONFIGURATION = re.compile(r'\s*(?:LogFormat|CustomLog\s+\S+)\s+"(.*)"(?:\s+[\w=!-]+)*\s*', re.DOTALL | re.IGNORECASE)
_DIRECTIVE = re.compile(r"%([<>!,\d]*)(?:\{([^}]*)\})?([<>]?)(\^..|.?)", re.DOTALL)

_PLAIN = {
    "h": v.fallback(v.CLIENT, "remote_host", 0),
    "a": v.CLIENT,
    "u": v.REMOTE_USER,
    "r": v.REQUEST,
    "m": v.METHOD,
    "U": v.PATH,
    "q": v.QUERY,
    "H": v.PROTOCOL,
    "s": v.fallback(v.STATUS, "original_status"),
    "b": v.BYTES,
    "B": v.BYTES,
    "O": v.fallback(v.BYTES, "bytes_sent"),
    "D": v.duration(MICROSECONDS, "duration_us", -1),
    "T": v.duration(SECONDS, "duration_s", 1),
    "v": v.HOST,
    "V": v.fallback(v.HOST, "requested_host"),
    "f": v.named("filename", Trait.SPACED),
} | {
    letter: v.named(name)
    for letter, name in {
        "l": "ident", "A": "server_addr", "p": "server_port", "P": "pid", "I": "bytes_received",
        "S": "bytes_transferred", "^FB": "first_byte_us", "k": "keepalive_requests", "X": "connection_status",
        "R": "handler", "L": "log_id",
    }.items()
}  # fmt: skip
_WITH_ARGUMENT = {
    ("c", "h"): v.fallback(v.CLIENT, "peer_host"),
    ("c", "a"): v.fallback(v.CLIENT, "peer_addr"),
    ("c", "L"): v.named("connection_log_id"),
    ("s", "T"): _PLAIN["T"],
    ("ms", "T"): v.duration(MILLISECONDS, "duration_ms"),
    ("us", "T"): _PLAIN["D"],
    ("canonical", "p"): _PLAIN["p"],
    ("local", "p"): v.named("local_port"),
    ("remote", "p"): v.named("client_port"),
}
_PREFIXES = {
    "o": "sent_", "C": "cookie_", "e": "", "n": "", "x": "", "c": "ssl_", "P": "", "^ti": "trailer_",
    "^to": "sent_trailer_",
}  # fmt: skip
_EPOCHS = {"sec": "%s", "msec": "%3s", "usec": "%6s", "msec_frac": "%f", "usec_frac": "%f"}


def compile_apache(text: str) -> Layout:
    """Takes the string, or the whole line of the configuration file."""
    if line := _CONFIGURATION.fullmatch(text):
        text = line[1]
    elif len(text) > 1 and text[0] == text[-1] == '"' and '"' not in text[1:-1].replace('\\"', ""):
        text = text[1:-1]
    text = re.sub(r'\\(["t\\n\n])', lambda m: {"t": "\t", "n": "\n", "\n": ""}.get(m[1], m[1]), text).rstrip("\n")
    if "\n" in text:
        raise UsageError("the Apache format has a line break in it; a record must be one line")
    return build(list(_pieces(text)), "backslash")


def _pieces(text: str) -> Iterator[Piece]:
    at = 0
    for match in _DIRECTIVE.finditer(text):
        yield text[at : match.start()]
        at = match.end()
        modifiers, argument, letter = match[1] + match[3], match[2], match[4]
        if letter == "%":
            yield "%"
        elif letter == "t":
            yield from _time(re.sub("^(begin|end)(:|$)", "", argument or ""))
        elif letter == "s" and ">" in modifiers:
            yield v.STATUS
        elif field := _PLAIN.get(letter) if argument is None else _with_argument(argument, letter):
            yield field
        else:
            raise UsageError(f"unknown directive {match[0]} at character {match.start() + 1} of the Apache format")
    yield text[at:]


def _time(format: str) -> list[Piece]:
    return [v.time(_EPOCHS.get(format, format))] if format else ["[", v.LOCAL_TIME, "]"]


def _with_argument(argument: str, letter: str) -> Field | None:
    if letter == "i":
        return v.request_header(argument)
    if letter in _PREFIXES:
        return v.named(_PREFIXES[letter] + snake_case(argument), Trait.SPACED)
    return _WITH_ARGUMENT.get((argument, letter))
