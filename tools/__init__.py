"""Checks on the source."""
