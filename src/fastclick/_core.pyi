from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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

# Lines and CSV

# Rules

# Mapped files
