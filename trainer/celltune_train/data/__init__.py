"""Measurement files to one table."""
