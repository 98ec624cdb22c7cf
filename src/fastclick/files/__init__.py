"""Rows to files and to Arrow streams, with no database."""
