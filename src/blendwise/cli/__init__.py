"""The command line. Each command is a module with a `run`, imported only once it is chosen."""

from .program import main

__all__ = ["main"]
