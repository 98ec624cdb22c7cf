"""Recognises access logs and CSV, and reads the names and format strings of --format."""

import difflib
import re
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from fastclick import _core
from fastclick.errors import InputError, UsageError
from fastclick.formats import csv
from fastclick.formats.access import field_maps, w3c
from fastclick.formats.access.apache import compile_apache
from fastclick.formats.access.goaccess import compile_goaccess
from fastclick.formats.access.layout import Layout, Trait
from fastclick.formats.access.nginx import compile_nginx
from fastclick.formats.access.presets import ALIASES, PRESETS
from fastclick.formats.format import Format, NeedMore
from fastclick.options import Reading
from fastclick.plan import Parser, Plan

NAMES = ("json", "ndjson", "xml", "csv", "tsv", *PRESETS, "w3c", "cloudfront", "gcs", "cloudflare", "caddy")

_OTHER_NAMES = {"iis": "w3c", "cloudstorage": "gcs"}
_SAMPLE_LINES = 12
_RECORD_LINE = re.compile(rb"(?:\xef\xbb\xbf)?([^\r\n\0][^\r\n]*)")
# A server that has only just opened its log may not have written #Fields yet.
_W3C = re.compile(rb"(?:#[^\r\n]*+\s++)*?#Fields:\s*+[^\s,]*+(?!,)|#Software:(?:[^\r\n]*+\s*+#)*+[^\r\n]*+\s*+\Z", re.I)
_CADDY_START = re.compile(rb'[^{\n]*\{ ?"level": ?"\w+", ?"ts":')
_CADDY_SIGN = re.compile(rb'"logger": ?"(?:http\.log\.|http\.auto_https|admin"|tls\.cache)|"msg": ?"handled request"')
_CADDY_ACCESS = re.compile(rb'"logger": ?"http\.log\.access')
_CLOUDFLARE_KEY = re.compile(rb'[{,]\s*"(Edge(?:Start|End)Timestamp|ClientRequest(?:URI|Path))"\s*:')


class _Fit(NamedTuple):
    """How well a layout suits the sample; the greatest is the best."""

    matched: int  # lines
    explained: int  # the optional fields that they have, less those that they lack
    first_reach: int  # bytes of the first line that matched
    first_step: int  # the field at which it stopped; -1 if it matched


def named(head: bytes, start: int, final: bool, reading: Reading) -> Format:
    text = reading.format or ""
    dialect, colon, string = text.partition(":")
    dialect = dialect.lower()
    if colon and dialect in ("apache", "nginx", "goaccess"):
        if not re.fullmatch(r"\w+", string):
            return _from_string(dialect, string, _newline(head, start), reading)
        text = string
    name = _OTHER_NAMES.get(text.lower(), text.lower())
    reading = replace(reading, format=name)
    if name in ALIASES or name in PRESETS:
        layouts = {each: PRESETS[each].layout for each in ALIASES.get(name, (name,))}
        return _preset(_best(layouts, _sample(head, start, final))[0], _newline(head, start), reading)
    if name in ("w3c", "cloudfront"):
        return _w3c(name, _newline(head, start), reading)
    if name == "caddy":
        return _json_log(field_maps.CADDY, head[start : start + 1] != b"{", reading)
    if name == "cloudflare" and head.startswith(b"{", start):
        return _json_log(field_maps.CLOUDFLARE, False, reading)
    if name in ("csv", "tsv", "gcs", "cloudflare"):
        if table := csv.detect(head, start, final, reading):
            return table
        raise InputError("the file has no row that could be the header of a table")
    raise _unknown_name(text)


def detect_json_log(head: bytes, start: int, reading: Reading) -> Format | None:
    line_end = head.find(b"\n", start)
    line = head[start : line_end if line_end >= 0 else len(head)]
    if _CADDY_ACCESS.search(line) or _CADDY_START.match(line) and _CADDY_SIGN.search(head):
        return _json_log(field_maps.CADDY, not line.startswith(b"{"), reading)
    if b'"Edge' in line and {key[:4] for key in _CLOUDFLARE_KEY.findall(line)} == {b"Edge", b"Clie"}:
        return _json_log(field_maps.CLOUDFLARE, False, reading) if line.startswith(b"{") else None
    return None


def detect(head: bytes, start: int, final: bool, reading: Reading) -> Format:
    """For text that is neither JSON nor XML."""
    newline = _newline(head, start)
    if _W3C.match(head, start):
        return _w3c("cloudfront" if b"x-edge-" in head[start : start + 2048] else "w3c", newline, reading)
    if prefixed := detect_json_log(head, start, reading):
        return prefixed
    sample = _sample(head, start, final)
    if reading.delimiter is None:
        name, fit = _best(_detectable(), sample)
        if fit.matched and (2 * fit.matched >= len(sample) or fit.first_step < 0):
            return _preset(name, newline, reading) if name in PRESETS else _w3c(name, newline, reading)
    if table := csv.detect(head, start, final, reading):
        return table
    raise _unknown_format(sample)


@lru_cache(maxsize=1)
def _detectable() -> dict[str, Layout]:
    headerless = {"w3c": w3c.default_iis(), "cloudfront": w3c.default_cloudfront()}
    return {name: preset.layout for name, preset in PRESETS.items()} | headerless


def _newline(head: bytes, start: int) -> bytes:
    return b"\r" if head.find(b"\n", start) < 0 and head.find(b"\r", start, len(head) - 1) >= 0 else b"\n"


def _sample(head: bytes, start: int, final: bool) -> list[bytes]:
    lines = (line for line in _RECORD_LINE.finditer(head, start) if final or line.end() < len(head))
    sample = list(islice((line[1] for line in lines if line[1][0] != ord("#") and line[1].strip()), _SAMPLE_LINES))
    if not sample and not final:
        raise NeedMore
    return sample


def _best(layouts: dict[str, Layout], sample: list[bytes]) -> tuple[str, _Fit]:
    fits = [(name, layout.matcher.probe(sample)) for name, layout in layouts.items()]
    name, fit = max(fits, key=lambda each: each[1][:3])
    return name, _Fit(*fit)


@lru_cache(maxsize=64)
def _preset(name: str, newline: bytes, reading: Reading) -> Format:
    return _line_format(name, PRESETS[name].layout, newline, replace(reading, format=name))


@lru_cache(maxsize=64)
def _from_string(dialect: str, string: str, newline: bytes, reading: Reading) -> Format:
    if dialect == "apache":
        return _line_format(dialect, compile_apache(string), newline, reading)
    if dialect == "nginx":
        return _line_format(dialect, compile_nginx(string), newline, reading)
    if string.lstrip().startswith("{"):
        log = field_maps.compile_goaccess_json(string, reading.time_format)
        return Format(dialect, reading, log.json_parser, True, _core.STANDARD_FIELDS)
    return _line_format(dialect, compile_goaccess(string, reading.time_format), newline, reading)


def _line_format(name: str, layout: Layout, newline: bytes, reading: Reading) -> Format:
    parser = partial(_core.LineParser, matcher=layout.matcher, newline=newline)
    return Format(name, reading, parser, True, _core.STANDARD_FIELDS)


def _w3c(name: str, newline: bytes, reading: Reading) -> Format:
    def parser(plan: Plan) -> Parser:
        return _core.LineParser(plan, directives=w3c.Directives(name == "cloudfront"), newline=newline)

    return Format(name, replace(reading, format=name), parser, True, _core.STANDARD_FIELDS)


def _json_log(log: field_maps.NamedLog, prefixed: bool, reading: Reading) -> Format:
    parser = partial(log.json_parser, prefixed=prefixed)
    return Format(log.name, replace(reading, format=log.name), parser, True, _core.STANDARD_FIELDS)


def _unknown_name(text: str) -> UsageError:
    if "%" in text or "$" in text:
        return UsageError(
            "a format string must start with its kind: --format 'apache:...', 'nginx:...' or 'goaccess:...'"
        )
    nearest = difflib.get_close_matches(text.lower(), NAMES, 1)
    hint = f"did you mean {nearest[0]}?" if nearest else f"expected one of {', '.join(NAMES)}, or a format string"
    return UsageError(f"unknown format {text!r}; {hint}")


def _unknown_format(sample: list[bytes]) -> InputError:
    advice = "Describe the lines with --format 'apache:...', 'nginx:...' or 'goaccess:...', or use --format csv"
    if not sample:
        return InputError(f"unknown format: the file has only comments. {advice}")
    fits = {name: _Fit(*layout.matcher.probe(sample[:1])) for name, layout in _detectable().items()}
    name = max(fits, key=lambda each: _evidence(_detectable()[each], fits[each]))
    fit = fits[name]
    if fit.matched:
        where = "the first line matches it, but most of the next ones do not"
    else:
        expected = _detectable()[name].expectation(fit.first_step)
        where = f"it stops matching at byte {fit.first_reach + 1}, where it expects {expected}"
    return InputError(f"unknown format. The nearest is {name}: {where}. {advice}. The first line", _clipped(sample[0]))


def _evidence(layout: Layout, fit: _Fit) -> int:
    """Any words match bare fields, so only those with a shape count."""
    passed = layout.fields[: layout.known if fit.matched else fit.first_step]
    return sum(bool(field.traits & (Trait.QUOTED | Trait.NUMBER) or field.closing) for field in passed)


def _clipped(line: bytes) -> str:
    return line[:300].decode(errors="replace").replace("\0", "") + ("..." if len(line) > 300 else "")
