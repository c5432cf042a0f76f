"""A page as plain text: its sentences, and those of its tables that are marked brief."""

import textwrap
from collections.abc import Iterator, Sequence

from qmal.evaluate.result import Finding
from qmal.report.blocks import Block, Number, Page, Table, cell_text
from qmal.text import printable

_WIDTH = 116


def page_text(page: Page) -> str:
    lines = [page.title, *(line for text in page.lead for line in _wrapped(text)), *page.alerts]
    lines += [line for section in page.sections for block in section.blocks for line in _lines(block)]
    lines += [""] * bool(page.notes) + [f"note: {note}" for note in page.notes]
    return "\n\n\n".join(["\n".join(map(printable, lines)), *map(page_text, page.parts)])


def _lines(block: Block) -> Iterator[str]:
    if isinstance(block, str):
        yield from ["", *_wrapped(block)]
    elif isinstance(block, Finding):
        yield from ["", f"Verdict on {block.model}: {block.headline}"]
        yield from (f"  {line}" for sentence in block.sentences for line in _wrapped(sentence))
    elif isinstance(block, Table) and block.brief:
        rows = [
            [f"{c.figure:>5} {c.doubt}".rstrip() if isinstance(c, Number) else c for c in row] for row in block.rows
        ]
        yield from ["", block.title, *_aligned([[printable(cell_text(c)) for c in r] for r in (block.header, *rows)])]
        yield from _wrapped(block.caption)


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, break_on_hyphens=False)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A last column of sentences wraps under itself."""
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)][:-1]
    for *cells, last in rows:
        first, *rest = textwrap.wrap(last, max(_WIDTH - sum(widths), _WIDTH // 2), break_on_hyphens=False) or [""]
        yield ("".join(map(str.ljust, cells, widths)) + first).rstrip()
        yield from (" " * sum(widths) + line for line in rest)
