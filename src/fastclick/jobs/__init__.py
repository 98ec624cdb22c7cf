"""Jobs say how records become rows: which job serves an input, its rules, and the grouping of its rows."""

from fastclick.jobs.binder import Binder, declared_outputs, keeps_raw, reading_options, tables_of
from fastclick.jobs.binding import Binding
from fastclick.jobs.grouping import group_rows

__all__ = ["Binder", "Binding", "declared_outputs", "group_rows", "keeps_raw", "reading_options", "tables_of"]
