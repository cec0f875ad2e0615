"""Sizes far above real use, past which a file is refused before it can exhaust the machine."""

MAX_COLUMNS = 20_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_SHEET_CELLS = 50_000_000
# A compressed file may unpack to this much, and past the second size to so many times its own.
MAX_UNPACKED_BYTES = 20_000_000_000
UNPACKED_BYTES_AT_ANY_RATIO = 250_000_000
MAX_PACKING_RATIO = 200


def check(amount: int, limit: int, unit: str, subject: str) -> None:
    """Refuse `subject` if it has more than `limit` of `unit`."""
    if amount > limit:
        raise ValueError(f"{subject} is over the limit of {limit:,} {unit}.")


def check_columns(count: int, file: str) -> None:
    check(count, MAX_COLUMNS, "columns", f"The table in {file}")
