from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastclick.formats.access.layout import Layout
from fastclick.formats.access.meanings import Meaning
from fastclick.formats.access.w3c import Directives
from fastclick.formats.csv import Header
from fastclick.plan import Parsed, Pick, Plan, Selected, Spelling
from fastclick.types import ColumnType

# Values

def convert(array: pa.Array | Sequence[str | None], pick: Pick, spelling: Spelling) -> Selected: ...

class CopyEncoder:
    def __init__(
        self,
        columns: Sequence[pa.Array],
        types: Sequence[ColumnType],
        rows: NDArray[np.int32] | None = None,
        fills: Sequence[bytes | None] | None = None,
    ) -> None: ...
    def __iter__(self) -> CopyEncoder: ...
    def __next__(self) -> memoryview: ...

def encode_array(column: pa.Array, type: ColumnType, rows: NDArray[np.int32]) -> bytes: ...
def hash_keys(columns: Sequence[pa.Array]) -> NDArray[np.uint64]: ...
def sort_keys(columns: Sequence[pa.Array]) -> NDArray[np.int32]: ...
def number_keys(columns: Sequence[pa.Array]) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
def find_hashes(hashes: NDArray[np.uint64], among: Sequence[NDArray[np.uint64]]) -> NDArray[np.bool_]: ...

# JSON and XML

def simd_level() -> str: ...
def use_simd(level: str) -> bool: ...
def count_lines(block: memoryview | bytes) -> int: ...
def field_key(name: str) -> str: ...

class RecordParser:
    def parse(self, block: memoryview | bytes, final: bool) -> Parsed: ...

class JsonParser(RecordParser):
    def __init__(self, plan: Plan, record: str = ".", arrays: bool = False, prefixed: bool = False) -> None: ...

class XmlParser(RecordParser):
    def __init__(self, plan: Plan, record: str) -> None: ...

# Lines and CSV

STANDARD_FIELDS: tuple[str, ...]

def check_time_format(format: str) -> None: ...

class FieldMap:
    def __init__(self, meanings: Sequence[Meaning], given_time: tuple[str, str] = ("", "")) -> None: ...

class LineMatcher:
    def __init__(self, layout: Layout) -> None: ...
    def probe(self, lines: list[bytes]) -> list[tuple[int, int]]: ...

class LineParser(RecordParser):
    def __init__(
        self,
        plan: Plan,
        matcher: LineMatcher | None = None,
        directives: Directives | None = None,
        newline: bytes = b"\n",
    ) -> None: ...

class JsonLogParser(JsonParser):
    def __init__(
        self,
        plan: Plan,
        map: FieldMap,
        sources: Sequence[tuple[str, ...]],
        marker: tuple[str, str, str] | None = None,
        prefixed: bool = False,
    ) -> None: ...

class CsvParser(RecordParser):
    def __init__(self, plan: Plan, header: Header, map: FieldMap | None = None) -> None: ...

# Rules

# Mapped files

class MappedFile:
    @property
    def damaged(self) -> bool: ...

class MappedWindow:
    def __init__(self, file: MappedFile, descriptor: int, offset: int, size: int) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def evict(self, size: int) -> None: ...
