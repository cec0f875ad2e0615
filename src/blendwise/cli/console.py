"""What goes where: results to standard output, and notes to standard error."""

import json
import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..runtime.messages import on_command_line


def print_results(results: Mapping[str, Any], text: str, as_json: bool) -> None:
    """Print a command's outcome: `results` as JSON, or else `text`."""
    print(json.dumps(_finite(results), indent=2, default=str) if as_json else text, flush=True)


def _finite(value: Any) -> Any:
    """The same data with None for NaN and infinity, which JSON cannot hold."""
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_notes(notes: Iterable[object]) -> None:
    """Print each note on one line, with options as the command line spells them."""
    for note in notes:
        print_to_stderr(f"Note: {' '.join(on_command_line(note).splitlines())}")


def error_text(error: Exception | str) -> str:
    """An error or a warning as a sentence for the command line."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return on_command_line(error)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Show each distinct warning once, without the Python file and line that it came from."""
    shown = set()

    def as_note(message: Warning | str, *place: Any, **more: Any) -> None:
        if (text := error_text(message)) not in shown:
            shown.add(text)
            print_notes([text])

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = as_note
        yield
