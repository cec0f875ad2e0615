"""Blend or stack models for a table, and learn whether it was worth it."""
