"""Fragmenta beside Lance, tantivy and DuckDB. `docs/performance.md` has the method."""
