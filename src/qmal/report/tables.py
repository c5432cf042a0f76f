"""A page's tables as CSV and LaTeX."""

from collections.abc import Iterator
from dataclasses import replace

from qmal.report.blocks import Cell, Number, Page, Table, cell_text
from qmal.report.rows import csv_text
from qmal.text import printable, spreadsheet_cell

_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def page_csv(page: Page) -> str:
    """One line for each cell of each table, with numbers unrounded."""
    lines: list[list[object]] = [["report", "section", "table", "line", "row", "column", "value", "std", "low", "high"]]
    for title, section, table in _tables(page):
        for line, (name, *cells) in enumerate(table.rows, 1):
            for heading, cell in zip(table.header[1:], cells, strict=True):
                names = map(spreadsheet_cell, (title, section, table.title, line, name, heading))
                if isinstance(cell, Number):
                    lines.append([*names, cell.value, cell.std, cell.low, cell.high])
                elif cell is not None:
                    lines.append([*names, spreadsheet_cell(cell), None, None, None])
    return csv_text(lines)


def page_latex(page: Page) -> str:
    tables = (replace(table, title=f"{title}. {table.title}") for title, _, table in _tables(page))
    return "% Tables from qmal. They need \\usepackage{booktabs}.\n\n" + "\n".join(map(_latex_table, tables))


def _latex_table(table: Table) -> str:
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows))
    columns = "".join("r" if table.is_numeric(column) else "l" for column in range(len(table.header)))
    caption = _latex(f"{table.title}. {table.caption}".strip())
    lines = [r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def _latex(cell: Cell) -> str:
    return printable(cell_text(cell)).translate(_LATEX)


def _tables(page: Page) -> Iterator[tuple[str, str, Table]]:
    for section in page.sections:
        yield from ((page.title, section.title, block) for block in section.blocks if isinstance(block, Table))
    for part in page.parts:
        yield from _tables(part)
