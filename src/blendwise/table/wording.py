"""Small pieces of the sentences in messages and notes."""

from collections.abc import Iterable


def quoted(value: object) -> str:
    """A value in quotes, on one line and short enough for a message."""
    text = "".join(c if c.isprintable() else " " for c in str(value)[:61])
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listed(items: Iterable[object], most: int = 20) -> str:
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def examples(values: Iterable[object], most: int = 3) -> str:
    return listed(map(quoted, values), most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
