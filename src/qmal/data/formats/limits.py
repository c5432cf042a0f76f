"""The most that qmal reads. EMBER2024, the largest published set, has 3.2 million rows of 2,568 columns."""

from qmal.errors import QmalError

MAX_BYTES = 128 << 30  # of one file or archive, unpacked
MAX_ROWS = 100_000_000
MAX_COLUMNS = 100_000
MAX_SPARSE_COLUMNS = 1 << 22
MAX_LINE_BYTES = 16 << 20


def check_limit(name: object, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise QmalError(f"{name} has {amount:,} {unit}, and the limit is {limit:,}.")
