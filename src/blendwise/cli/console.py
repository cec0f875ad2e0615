"""What goes where: results to standard output, and notes to standard error."""

import json
import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..runtime.messages import on_command_line


def show(results: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(finite(results), indent=2, default=str) if as_json else text, flush=True)


def finite(value: Any) -> Any:
    """The same data with None for NaN and infinity, which JSON cannot hold."""
    if isinstance(value, Mapping):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def aside(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def tell(notes: Iterable[object]) -> None:
    for note in notes:
        aside(f"Note: {' '.join(on_command_line(note).splitlines())}")


def explain(error: Exception | str) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return on_command_line(error)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Show each distinct warning once, without the Python file and line that it came from."""
    shown = set()

    def as_note(message: Warning | str, *place: Any, **more: Any) -> None:
        if (text := explain(message)) not in shown:
            shown.add(text)
            tell([text])

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = as_note
        yield
