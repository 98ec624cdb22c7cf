"""Chooses a format from the first bytes of an input."""

import re
from dataclasses import replace

from fastclick.errors import InputError
from fastclick.formats import json, lines, xml
from fastclick.formats.format import Format, NeedMore
from fastclick.options import Reading

# Logs that were truncated in place start with NULs.
_PADDING = re.compile(rb"(?:\xef\xbb\xbf)?[\0\t\n\r ]*")
_EXPORT = "export it as CSV"
_SIGNATURES = [
    (re.compile(signature, re.DOTALL), description)
    for signature, description in [
        (rb".{257}ustar[\0 ]", "a tar archive; unpack it first"),
        (rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", f"an Excel spreadsheet (xls) or another Office file; {_EXPORT}"),
        (rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis\.opendocument\.spr", f"a spreadsheet (ods); {_EXPORT}"),
        (rb"PK\x03\x04.{0,8192}?xl/(?:workbook|worksheets|_rels)", f"an Excel spreadsheet (xlsx); {_EXPORT}"),
        (rb"PK\x03\x04", "a zip archive; unpack it first"),
        (rb"PAR1\x15", "a Parquet file; read it with pyarrow and pass the table to fastclick.load"),
        (rb"ARROW1\0", "an Arrow file; read it with pyarrow and pass the table to fastclick.load"),
        (rb"Obj\x01", "an Avro file"),
        (rb"SQLite format 3\0", "an SQLite database"),
        (rb"PGDMP[\0-\x08]", "a PostgreSQL dump; restore it with pg_restore"),
        (rb"%PDF-", "a PDF document"),
        (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", "a 7z or RAR archive; unpack it first"),
        (rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|\xfd7zXZ\0|BZh\d1AY&SY", "compressed twice; unpack one layer first"),
        (rb"\x04\x22\x4d\x18", "compressed with LZ4; unpack it first"),
        (
            rb'(?://|```)[^\n]*\n\s*(?:\{\s*\n\s*"|\[\s*\{)',
            "JSON after a first line that is not JSON; remove that line",
        ),
        (rb"(?:[^\0]\0){8}|(?:\0[^\0]){8}", "UTF-16 text; read it with --encoding utf-16-le or utf-16-be"),
    ]
]
_CONTROL_BYTES = bytes(set(range(1, 32)) - set(b"\t\n\r\x1b\x1e"))
_TEXT_SAMPLE = 1024


def detect(head: memoryview | bytes, final: bool, reading: Reading) -> Format:
    """`head` is the start of the input, and all of it if `final`. Raises NeedMore if a longer one would decide."""
    head = bytes(head)
    _refuse_known_binary(head)
    start = _content_start(head)
    if start == len(head):
        if not final:
            raise NeedMore
        return replace(json.json_format("ndjson", ".", reading), name="empty", reading=reading)
    if reading.format is not None:
        return _named(head, start, final, reading)
    if xml.looks_like_xml(head, start):
        return xml.detect(head, start, final, reading)
    if json.looks_like_json(head, start):
        log = lines.detect_json_log(head, start, reading) if reading.record is None else None
        return log or json.detect(head, start, final, reading)
    _refuse_other_binary(head[start : start + _TEXT_SAMPLE])
    return lines.detect(head, start, final, reading)


def _named(head: bytes, start: int, final: bool, reading: Reading) -> Format:
    name = (reading.format or "").lower()
    if name == "xml":
        return xml.detect(head, start, final, reading)
    if name in ("ndjson", "jsonl"):
        return json.json_format("ndjson", reading.record or ".", reading)
    if name == "json":
        return json.detect(head, start, final, reading)
    return lines.named(head, start, final, reading)


def _content_start(head: bytes) -> int:
    padding = _PADDING.match(head)
    return padding.end() if padding else 0


def _refuse_known_binary(head: bytes) -> None:
    xml.refuse_wide_text(head)
    for signature, description in _SIGNATURES:
        if signature.match(head):
            raise InputError(f"the file is {description}")


def _refuse_other_binary(sample: bytes) -> None:
    """A ninth of random bytes are control bytes; text has few kinds of them, as strays or as delimiters."""
    controls = set(sample).intersection(_CONTROL_BYTES)
    if len(controls) > 8:
        raise InputError("the file holds binary data, not a log, CSV, JSON or XML")
