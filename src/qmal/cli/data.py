"""`qmal data`: list and fetch the named data sets. Also the text of `qmal inspect DATA`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from qmal.cli.console import JsonFlag
from qmal.progress import progress_bars
from qmal.text import printable

if TYPE_CHECKING:
    from qmal.data import Summary

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List and fetch the named data sets.")


@app.command("list")
def list_sets(as_json: JsonFlag = False) -> None:
    """Show each named data set: whether it is here, its source and whom to credit."""
    from qmal.data.named.catalog import NAMED_SETS, data_folder, presence

    rows = [
        {"name": s.name, "status": presence(s), "about": s.about, "credit": s.credit, "source": s.origin}
        for s in NAMED_SETS.values()
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    for row in rows:
        print("{name:<14}{status:<9}{about}\n{0:23}{credit}; {source}".format("", **row))
    print(f"\nData folder: {printable(data_folder())} (set QMAL_DATA to change it)")


@app.command()
def fetch(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="The data sets to get.")],
) -> None:
    """Download data sets and check their checksums, or say how to get those that qmal cannot download."""
    from qmal.data.named.fetch import fetch_set

    for name in names:
        with progress_bars():
            outcome = fetch_set(name)
        print(printable(outcome))


def summary_text(summary: "Summary") -> str:
    """Lay out what `qmal.data.describe` found, notes included."""
    lines = [("data", summary.name), ("rows", f"{summary.rows:,}"), ("features", f"{summary.features:,}")]
    if summary.label:
        lines.append(("label", summary.label))
    if summary.positive is not None:
        lines.append(("malware", str(summary.positive)))
    if summary.split:
        lines.append(("split", summary.split))
    for part in summary.parts:
        dates = f", {part.dates} ({part.periods:,} periods)" if part.dates else ""
        counts = f"{part.rows:,} rows, {part.repeats:,} repeats, {part.missing_cells:,} missing cells"
        shown = [f"{label}: {count:,}" for label, count in list(part.classes.items())[:10]]
        more = ", ..." if len(part.classes) > len(shown) else ""
        lines += [
            (part.name, counts + dates),
            ("", f"{len(part.classes):,} classes ({', '.join(shown)}{more})"),
        ]
    if (seen := summary.test_rows_in_training) is not None:
        lines.append(("seen", f"{seen:,} test rows ({seen / summary.parts[-1].rows:.1%}) also occur in training"))
    lines += [("note", note) for note in summary.notes]
    return "\n".join(f"{heading:<10}{printable(text)}" for heading, text in lines)
