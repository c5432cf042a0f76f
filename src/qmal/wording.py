"""Phrases that messages share."""

from collections.abc import Iterable


def quoted(names: Iterable[object], at_most: int = 8) -> str:
    """Return '"a", "b" and 3 more'."""
    shown = [f'"{str(name)[:80]}"' for name in names]
    return ", ".join(shown[:at_most]) + (f" and {len(shown) - at_most:,} more" if shown[at_most:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
