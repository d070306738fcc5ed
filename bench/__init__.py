"""Measures Freshet against Apache Fluss."""
