"""SQLite, DuckDB and PostgreSQL, through ADBC."""
