"""What names say about whether a JSON object or XML element is a record, or wraps the records."""

from fastclick._core import field_key

_IDENTIFIERS = frozenset(["id", "clickid", "uuid", "guid", "timestamp"])
_WRAPPERS = frozenset([
    "clicks", "content", "conversions", "data", "dataset", "documents", "entries", "events", "features", "feed", "hits",
    "items", "list", "log", "logs", "objects", "records", "response", "result", "results", "root", "rows", "value",
    "values",
])  # fmt: skip


def is_identifier(name: str) -> bool:
    return field_key(name) in _IDENTIFIERS


def is_wrapper_name(name: str) -> bool:
    return field_key(name) in _WRAPPERS
