"""Errors, units, and files read and written safely."""
