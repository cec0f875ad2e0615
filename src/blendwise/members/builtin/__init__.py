"""The built-in members. They take any table, because they work on its schema's matrix."""
