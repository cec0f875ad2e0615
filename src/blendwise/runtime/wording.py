"""Values, lists, figures and tables as messages and results show them."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from unicodedata import east_asian_width

MOST_QUOTED_CHARACTERS = 60


def quoted(value: object) -> str:
    """A value in quotes, on one line and short enough for a message."""
    text = str(value)
    if len(text) > MOST_QUOTED_CHARACTERS:
        text = text[: MOST_QUOTED_CHARACTERS - len("...")] + "..."
    return '"' + "".join(c if c.isprintable() else " " for c in text) + '"'


def listed(items: Iterable[object], most: int = 30) -> str:
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def examples(values: Iterable[object], most: int = 3) -> str:
    return listed(map(quoted, values), most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(value: float | None) -> str:
    """A number with about four digits that matter, and no exponent unless it is tiny."""
    if value is None or math.isnan(value):
        return ""
    if 1e-7 < abs(value) < 1e-3:
        return f"{value:.{1 - math.floor(math.log10(abs(value)))}f}"
    return f"{value:,.0f}" if abs(value) >= 999.95 else f"{value:#.4g}" if value else "0"


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left and the others to the right."""

    def size(text: str) -> int:
        return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)

    widths = [max(map(size, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *cells in rows:
        padded = [" " * (w - size(cell)) + cell for cell, w in zip(cells, widths[1:], strict=True)]
        lines.append("  ".join([name + " " * (widths[0] - size(name)), *padded]).rstrip())
    return "\n".join(lines)


def html_table(rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"
