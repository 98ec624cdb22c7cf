"""Changes the JSON objects that hold unused fields, leaving their values as written."""

import json
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from fastclick import _core
from fastclick.plan import Pick, Spelling
from fastclick.types import TEXT

_MEMBER_START = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_read_value = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


def merge_objects(objects: Iterable[str]) -> str:
    """Key by key, later ones winning, as jsonb's || does."""
    members = {}
    for text in objects:
        end = 0
        while member := _MEMBER_START.match(text, end):
            _, end = _read_value(text, member.end())
            members[json.loads(member[1])] = text[member.start(1) : end]
    return "{" + ",".join(members.values()) + "}"


def add_to_rest(rest: pa.Array, rescues: Sequence[tuple[str, NDArray[np.intp], pa.Array]]) -> pa.Array:
    """Keeps the values that computed columns could not take, under those columns' names."""
    for name, rows, originals in rescues:
        texts = _core.convert(originals, Pick(name, (), TEXT), Spelling()).columns[0].to_pylist()
        objects = zip(rest.take(rows).to_pylist(), texts, strict=True)
        merged = [merge_objects([old or "{}", json.dumps({name: text})]) for old, text in objects]
        changed = np.zeros(len(rest), np.bool_)
        changed[rows] = True
        rest = pc.replace_with_mask(rest, pa.array(changed), pa.array(merged, pa.utf8()))
    return rest
