"""Clicks in the shapes that the scenarios need. NDJSON and CSV of one shape hold the same rows."""

import bz2
import json
import lzma
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip
from numpy.random import Generator

from bench import releases
from bench.rig import Rig
from fastclick import generate
from fastclick.generate import draw
from fastclick.generate.affiliate import FIELDS, LAYOUTS, click_columns, spell_ids
from fastclick.generate.draw import Vocabulary, join
from fastclick.sources.streams import run_ahead

Columns = dict[str, pa.Array]

AWKWARD = ['say "hi"', "C:\\Users\\x", "a\tb\nc", "Größe", "日本語のページ", "صفحه", "🎉", "привет", "plain"]
WIDE = {f"c{n}": "text" if n % 2 else "bigint" for n in range(len(FIELDS) + 1, 100)}
NESTED = {"utm": "json", "tags": "json"}
# By the program that unpacks them. The quick settings only spare time in making the inputs.
PACKERS = {
    "gzip": igzip.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
}
COMPRESSIONS = ("gzip", "zstd", "zip", "xz", "bzip2")
MEMBER_BYTES = 32 << 20


def plain(rig: Rig, format: str, rows: int, **options: object) -> Path:
    """Input as `fastclick generate` writes it, or Discogs releases."""
    name = "-".join([str(rows), *(f"{name}={value}" for name, value in options.items())]) + f".{format}"
    if format == "releases":
        return rig.file(name, lambda: releases.dump(rows))
    if format == "combined":
        return rig.file(name, lambda: generate.access_log(rows, **options))
    return rig.file(name, lambda: generate.clicks(rows, format, **options))


def packed(rig: Rig, path: Path, compression: str) -> Path:
    def members() -> Iterator[bytes]:
        with path.open("rb") as file:
            pieces = iter(lambda: file.read(MEMBER_BYTES), b"")
            yield from run_ahead((partial(PACKERS[compression], piece) for piece in pieces), 4, rig.workers)

    if compression != "zip":
        return rig.file(f"{path.name}.{compression}", members)
    archive_path = rig.file(f"{path.name}.zip", list)
    if not archive_path.stat().st_size:
        with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(path, "clicks")
    return archive_path


def ad_requests(rig: Rig, rows: int) -> Path:
    """An ad server's log: one request in fifty is a click, and the others are impressions."""

    def pieces() -> Iterator[bytes]:
        random = np.random.default_rng(0)
        for numbers in draw.chunks(0, rows):
            time = draw.spell_seconds(draw.moments(random, numbers), "%d/%b/%Y:%H:%M:%S +0000")
            script = pc.if_else(numbers % 50 == 0, "ck", "lg")
            banner, zone = (draw.decimal(random.integers(1, most, len(numbers))) for most in (200, 20))
            request = (script, ".php?bannerid=", banner, "&zoneid=", zone, "&cb=", draw.decimal(numbers))
            rest = ' HTTP/1.1" 200 43 "-" "Mozilla/5.0"\n'
            yield draw.contents(join("192.0.2.1 - - [", time, '] "GET /www/delivery/', *request, rest))

    return rig.file(f"{rows}.ads", pieces)


@dataclass(frozen=True)
class Clicks:
    """A share `updates` of them have the id of a click `stored` numbers earlier. No id is in them twice."""

    rows: int
    start: int = 0
    stored: int = 0
    updates: float = 0
    random_ids: bool = False
    # shuffled, escapes, wide or nested. With refused or invalid, 1% of the rows are bad; cleaned leaves those out.
    twist: str = ""

    @property
    def kinds(self) -> dict[str, str]:
        """The fields, and the type that a reader should give each."""
        usual = dict.fromkeys(FIELDS, "text") | {"timestamp": "timestamptz", "conversion_value": "numeric(18,6)"}
        return usual | {"wide": WIDE, "nested": NESTED}.get(self.twist, {})

    def files(self, rig: Rig, format: str, parts: int = 1) -> list[Path]:
        """The clicks in one file, or cut into several. Only NDJSON and CSV can have a twist or updates."""
        if format not in ("ndjson", "csv"):
            return [plain(rig, format, self.rows, random_ids=self.random_ids, start=self.start)]
        stem = "-".join(map(str, vars(self).values()))
        names = [f"{stem}.{n}of{parts}.{format}" for n in range(parts)]
        if parts == 1 and format == "csv":
            return [rig.file(names[0], lambda: _joined(self.files(rig, format, rig.workers)))]
        return [rig.file(name, partial(self._render, format, n, parts)) for n, name in enumerate(names)]

    def _render(self, format: str, part: int, parts: int) -> Iterator[bytes]:
        random = np.random.default_rng(self.start)
        first, end = (self.rows * n // parts for n in (part, part + 1))
        done = 0
        escape = LAYOUTS[format].escape
        options = {"random_ids": self.random_ids, "start": self.start, "repeats": 0, "seed": 0}
        if format == "csv":
            yield ",".join(self.kinds).encode() + b"\n"
        for columns in click_columns(self.rows, escape, **options):
            if done >= end:
                return
            numbers = np.arange(done, done := done + len(columns["id"]))
            columns = self._vary(columns, self.start + numbers, random, format)
            if done <= first:
                continue
            lines = (
                self._objects(columns) if format == "ndjson" else pc.binary_join_element_wise(*columns.values(), ",")
            )
            wanted = (numbers >= first) & (numbers < end)
            if self.twist == "cleaned":
                wanted &= pc.not_equal(columns["country"], "XX").to_numpy(zero_copy_only=False)
            if wanted.any():
                yield draw.contents(join(lines.filter(wanted), "\n"))

    def _vary(self, columns: Columns, numbers: np.ndarray, random: Generator, format: str) -> Columns:
        count = len(numbers)
        columns["id"] = spell_ids(numbers - self.stored * (random.random(count) < self.updates), self.random_ids)
        if self.twist in ("refused", "cleaned"):
            columns["country"] = pc.if_else(random.random(count) < 0.01, "XX", columns["country"])
        elif self.twist == "invalid":
            columns["timestamp"] = pc.if_else(random.random(count) < 0.01, "yesterday", columns["timestamp"])
        elif self.twist == "escapes":
            for name in ("user_agent", "landing_page"):
                columns[name] = _awkward_text(format).draw(random, count)
        elif self.twist == "wide":
            for name, kind in WIDE.items():
                digits = draw.decimal(random.integers(10_000, size=count))
                columns[name] = join("v", digits) if kind == "text" else digits
        elif self.twist == "nested":
            values = {
                "utm": join('{"source":"', columns["affiliate_id"], '","ad":{"slot":', draw.decimal(numbers % 9), "}}"),
                "tags": join('["', columns["device_type"], '",', draw.decimal(numbers), ",true]"),
            }
            for name, text in values.items():
                columns[name] = join('"', pc.replace_substring(text, '"', '""'), '"') if format == "csv" else text
        return columns

    def _objects(self, columns: Columns) -> pa.Array:
        quotes = {name: '"' * (kind in ("text", "timestamptz")) for name, kind in self.kinds.items()}
        pairs = [join(f'"{name}":{quotes[name]}', values, quotes[name]) for name, values in columns.items()]
        if self.twist == "shuffled":
            orders = np.random.default_rng(0).random((len(pairs), len(pairs[0]))).argsort(axis=0)
            pairs = [pc.choose(order, *pairs) for order in orders]
        return join("{", pc.binary_join_element_wise(*pairs, ","), "}")


def _joined(parts: list[Path]) -> Iterator[bytes]:
    for n, part in enumerate(parts):
        with part.open("rb") as file:
            yield file.readline() * (n == 0)  # the header
            yield from iter(partial(file.read, 1 << 20), b"")


def _awkward_text(format: str) -> Vocabulary:
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(AWKWARD, 8)) for _ in range(200)]
    if format == "csv":
        return Vocabulary(['"' + text.replace('"', '""') + '"' for text in texts])
    # Half spell letters outside ASCII as \uXXXX, and half do not.
    return Vocabulary([json.dumps(text, ensure_ascii=n % 2 == 0)[1:-1] for n, text in enumerate(texts)])
