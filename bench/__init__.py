"""Measures Freshet against Apache Fluss and DuckDB."""
