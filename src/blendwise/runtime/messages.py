"""Errors, warnings and notes that name an option as the user who reads them would type it."""

import warnings
from pathlib import Path
from string.templatelib import Template, convert

PACKAGE_FOLDER = str(Path(__file__).parent.parent)


class Message(str):
    """Text for a Python caller, which also holds its wording for the command line."""

    command_line: str


def option(python: str, command_line: str) -> Message:
    """One setting, as each front spells it."""
    text = Message(python)
    text.command_line = command_line
    return text


def message(template: Template) -> Message:
    """A sentence that holds options or other messages.

    >>> folds = option("cv=5", "--folds 5")
    >>> advice = message(t"{1200:,} rows are enough for {folds}.")
    >>> advice, on_command_line(ValueError(advice))
    ('1,200 rows are enough for cv=5.', '1,200 rows are enough for --folds 5.')
    """
    python = command_line = ""
    for part in template:
        if isinstance(part, str):
            python, command_line = python + part, command_line + part
            continue
        text = format(convert(part.value, part.conversion), part.format_spec)
        python += text
        command_line += _message_in(part.value, text)
    return option(python, command_line)


def warn(text: str | Warning) -> None:
    """Warn, pointing at the user's line that called blendwise."""
    warnings.warn(text, skip_file_prefixes=(PACKAGE_FOLDER,))


def on_command_line(text: object) -> str:
    """A note, an error or a warning in the command line's terms."""
    return _message_in(text, str(text))


def _message_in(value: object, plain_text: str) -> str:
    if isinstance(value, Exception) and len(value.args) == 1:
        value = value.args[0]
    return value.command_line if isinstance(value, Message) else plain_text
