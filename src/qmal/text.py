"""Keeps users' text as text, in a terminal and in a spreadsheet."""

import re

_FORMULA_START = re.compile(r"\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def printable(text: object) -> str:
    """Spell out control codes, direction overrides and undecodable bytes as backslash escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def spreadsheet_cell(text: object) -> str:
    """Return printable text, behind an apostrophe if a spreadsheet would run it as a formula."""
    cell = printable(text)
    return f"'{cell}" if _FORMULA_START.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell
