"""The size limits of a table. They hold for each party's file, and for the parties' tables together."""

from ppdm_net.errors import DataError

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 20_000
MAX_CLASSES = 1000
MAX_CATEGORIES = 100_000
MAX_CATEGORY_LENGTH = 1000
MAX_MAGNITUDE = 1e150  # Squares must be finite.


def check_row_limit(row_count: int, source: object) -> None:
    if row_count > MAX_ROWS:
        raise DataError(f"{source} has at least {row_count:,} rows; the limit is {MAX_ROWS:,}.")
