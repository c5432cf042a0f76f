"""A result as plain text."""

from collections.abc import Mapping, Sequence

from qmal.evaluate.result import Result, Spread
from qmal.text import printable

_HEADINGS = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "fpr": "FPR",
    "fnr": "FNR",
    "roc_auc": "ROC-AUC",
    "fit_seconds": "fit (s)",
}


def result_text(result: Result) -> str:
    n_unseen = result.n_test_rows - result.n_seen_rows
    name = (
        result.data
        + " (trained or tested on synthetic data)" * result.synthetic
        + (f", {result.split}" if result.split else "")
    )
    lines = [
        name,
        f"{result.n_training_rows:,} training rows, {result.n_test_rows:,} test rows, {len(result.classes):,} classes",
    ]
    if result.threshold is not None:
        lines.append(f"Flagged above {result.threshold:.6g}, for a false-alarm rate of {result.fpr_target:g}")
    if not n_unseen:
        title = "TRAINING SCORE, not a result: every test row equals a training row"
    elif result.n_seen_rows:
        share = result.n_seen_rows / result.n_test_rows
        title = f"All test rows, of which {result.n_seen_rows:,} ({share:.1%}) equal a training row"
    else:
        title = "All test rows; none equals a training row"
    lines += ["", title, *_table({model.name: model.summary for model in result.models})]
    if result.n_seen_rows and n_unseen:
        lines += ["", f"The {n_unseen:,} unseen test rows", *_table({m.name: m.unseen_summary for m in result.models})]
    n_seeds = max(len(model.runs) for model in result.models)
    spread = f" Mean ± standard deviation over {n_seeds} seeds." if n_seeds > 1 else ""
    lines += ["", f"In percent; precision, recall, F1 and ROC-AUC are means over the classes.{spread}"]
    lines += [f"note: {note}" for note in result.notes]
    lines += [f"note on {model.name}: {note}" for model in result.models for note in model.notes]
    return "\n".join(map(printable, lines))


def _table(models: Mapping[str, Mapping[str, Spread | None]]) -> list[str]:
    keys = [key for key in _HEADINGS if any(summary.get(key) for summary in models.values())]
    rows = [["model", *(_HEADINGS[key] for key in keys)]]
    rows += [[printable(name), *(_cell(key, summary.get(key)) for key in keys)] for name, summary in models.items()]
    return _aligned(rows)


def _cell(key: str, spread: Spread | None) -> str:
    if spread is None:
        return "-"
    unit = 1 if key == "fit_seconds" else 100
    return f"{unit * spread.mean:5.1f}" + ("" if spread.std is None else f" ±{unit * spread.std:.1f}")


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
