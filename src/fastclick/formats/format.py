"""What detection gives: a named format that can make a parser for any plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fastclick._core import field_key
from fastclick.options import Reading
from fastclick.plan import Parser, Plan
from fastclick.types import ColumnType

__all__ = ["Format", "NeedMore", "field_key"]


class NeedMore(Exception):
    """A longer head would decide the format."""


@dataclass(frozen=True)
class Format:
    name: str
    reading: Reading  # pinned, so that detection gives this format again for one record and its context
    make_parser: Callable[[Plan], Parser] = field(compare=False, repr=False)
    access_log: bool = False
    fields: tuple[str, ...] = ()  # the names known without reading any record, in order
    types: Mapping[str, ColumnType] = field(default_factory=dict, compare=False)  # of fields that declare one
    has_closing: bool = False  # text after the last record, which moves when the file grows

    def parser(self, plan: Plan) -> Parser:
        return self.make_parser(plan)

    def first_record_end(self, head: memoryview | bytes, final: bool) -> int | None:
        """The offset at which the first record ends; None if the head holds no whole record."""
        size = 2048
        while True:
            parsed = self.parser(Plan(())).parse(head[:size], final and size >= len(head))
            if len(parsed.ends):
                return int(parsed.ends[0])
            if size >= len(head):
                return None
            size *= 8
