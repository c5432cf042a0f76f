"""Any document as text, as a page in a notebook, or as the files of an output folder."""

import re
from collections.abc import Iterable
from html import escape
from pathlib import Path

from qmal.errors import QmalError
from qmal.evaluate.provenance import digest
from qmal.evaluate.reproduction.records import Reproduction
from qmal.evaluate.result import Document, Result
from qmal.evaluate.robustness.records import Robustness
from qmal.evaluate.study import Study
from qmal.files import StrPath, atomic_write, check_writable, user_path
from qmal.report.blocks import Page
from qmal.report.comparison import result_page, study_page
from qmal.report.reproduction import reproduction_page
from qmal.report.robustness import robustness_page
from qmal.report.tables import page_csv, page_latex
from qmal.report.terminal import page_text

FILES = "results.json", "report.html", "tables.csv", "tables.tex"
# What the start of each holds, if it is qmal's and so may be replaced.
_MARKS = rb'"versions": {\s*"qmal"', rb"<title>qmal: ", rb"^report,section,table,line,", rb"^% Tables from qmal\."
_START = 1024


def document_text(document: Document) -> str:
    return page_text(_page(document))


def notebook_html(document: Document) -> str:
    """A frame keeps the page's styles and the notebook's apart."""
    # Without a base of its own, the page's links to its sections would load the notebook into the frame.
    page = _html(document).replace("<head>", '<head><base href="about:srcdoc">', 1)
    style = "width:100%;height:48rem;border:0"
    return f'<iframe title="qmal report" sandbox style="{style}" srcdoc="{escape(page)}"></iframe>'


def prepare_folder(out: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Make the folder, and refuse now what would fail only after the work."""
    folder, inputs = Path(out), [user_path(given) for given in inputs]
    if folder.is_file():
        raise QmalError(f"cannot write into {out}: it is a file. Name a folder.")
    if any(given.is_dir() and folder.resolve().is_relative_to(given.resolve()) for given in inputs):
        raise QmalError(f"cannot write into {out}: this command reads that folder as data. Name another.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, mark in zip(FILES, _MARKS, strict=True):
        check_writable(path := folder / name, inputs)
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(_START)
            if start and not re.search(mark, start):
                raise QmalError(f"cannot write {path}: it is not from a qmal report. Move it, or name another folder.")
    if (folder / "reports").is_file():
        raise QmalError(f"cannot write into {folder / 'reports'}: it is a file. Move it, or name another folder.")


def write_report(document: Document, out: StrPath) -> Path:
    """Write `results.json`, `report.html`, `tables.csv` and `tables.tex` into the folder `out`.

    The next report replaces them, so each is also kept in a folder of its own under `out/reports`, which is returned.
    """
    from filelock import FileLock

    page, stored = _page(document), document.model_dump_json(indent=2) + "\n"
    texts = stored, _html(document), page_csv(page), page_latex(page)
    prepare_folder(out)
    own = Path(out, "reports", digest(stored)[:12])
    own.mkdir(parents=True, exist_ok=True)
    with FileLock(own.with_name(".lock")):
        for folder in own, Path(out):
            for name, text in zip(FILES, texts, strict=True):
                with atomic_write(folder / name) as file:
                    file.write(text.encode())
    return own


def _html(document: Document) -> str:
    from qmal.report.html import page_html

    return page_html(_page(document), document.versions)


def _page(document: Document) -> Page:
    match document:
        case Result():
            return result_page(document)
        case Study():
            return study_page(document)
        case Robustness():
            return robustness_page(document)
        case Reproduction():
            return reproduction_page(document)
    raise QmalError(f"expected the result of compare, study, robustness or reproduce, got a {type(document).__name__}.")
