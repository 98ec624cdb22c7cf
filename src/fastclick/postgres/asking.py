"""Questions to the server about some columns of a span's rows, which travel as arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastclick import _core
from fastclick.postgres import wire
from fastclick.postgres.connection import Connection
from fastclick.postgres.destination import Field
from fastclick.tables import Rows

Chosen = NDArray[np.int32]


def arrays(fields: Sequence[Field]) -> list[str]:
    """The parameters that `encode` fills."""
    return [f"${i + 1}::{field.attribute.bare_type}[]" for i, field in enumerate(fields)]


def encode(fields: Sequence[Field], rows: Rows, chosen: Chosen) -> list[bytes]:
    return [_core.encode_array(rows.columns[field.index], field.wire_type, chosen) for field in fields]


def select_rows(connection: Connection, fields: Sequence[Field], rows: Rows, chosen: Chosen, condition: str) -> Chosen:
    """Those of the chosen rows that meet a condition, in which a row is `s` and its columns are as in staging."""
    query = (
        "SELECT coalesce(string_agg(int4send(n::int - 1), ''), '')"
        f" FROM unnest({', '.join(arrays(fields))}) WITH ORDINALITY s({', '.join(f.staged for f in fields)}, n)"
        f" WHERE {condition}"
    )
    return chosen.take(np.frombuffer(wire.ask(connection, query, encode(fields, rows, chosen))[0], ">i4"))
