"""Everything that speaks SQL: the catalog, the merge, the ledger and the private server."""
