"""Sizes far above real use, past which a file is refused before it can exhaust the machine."""

MAX_COLUMNS = 20_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_SHEET_CELLS = 50_000_000


def check(amount: int, limit: int, unit: str, subject: str) -> None:
    """Refuse `subject` if it has more than `limit` of `unit`."""
    if amount > limit:
        raise ValueError(f"{subject} is over the limit of {limit:,} {unit}.")


def check_columns(count: int, file: str) -> None:
    check(count, MAX_COLUMNS, "columns", f"The table in {file}")
