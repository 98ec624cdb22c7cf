"""The pipeline from sources to a database. It knows no format and no SQL."""
