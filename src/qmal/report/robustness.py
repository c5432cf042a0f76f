"""A measurement of robustness as plain text."""

import textwrap
from collections.abc import Iterator, Mapping

from qmal.evaluate.robustness.records import Curve, Point, Robustness, Setting
from qmal.report.terminal import _HEADINGS, _aligned
from qmal.text import printable

_TITLES = {"random": "RANDOM NOISE", "worst-case": "WORST CASE", "hardware": "QUANTUM HARDWARE"}
_METRICS = "accuracy", "precision", "recall", "f1", "fnr"
_SINGLE_SEARCHES = "fgsm", "pgd"
_WIDTH = 116


def robustness_text(result: Robustness) -> str:
    lines = [f"{result.model} on {result.data}" + " (trained or tested on synthetic data)" * result.synthetic]
    if result.n_seen_rows == result.n_test_rows:
        lines.append(f"TRAINING SCORE, not a result: all {result.n_test_rows:,} test rows equal a training row")
    else:
        seen = f"; {result.n_seen_rows:,} that equal a training row are left out" if result.n_seen_rows else ""
        lines.append(f"{result.n_scored_rows:,} test rows unseen in training{seen}")
    lines += ["", *_table("", {"clean": result.clean}, [])]
    for kind, title in _TITLES.items():
        curves = [curve for curve in result.curves if curve.kind == kind]
        lines += ["", title] * bool(curves)
        singles = [curve for curve in curves if curve.name in _SINGLE_SEARCHES]
        for curve in curves[len(singles) :]:
            lines += [f"{curve.description}."]
            lines += [
                f"{single.name.upper()} is the accuracy after {single.description.lower()}." for single in singles
            ]
            lines += _table(curve.setting, {_label(point.setting): point for point in curve.points}, singles)
    lines += ["", "In percent, with 95% intervals over the rows. Precision, recall and F1 are means over the classes."]
    lines += [line for sentence in result.assumptions for line in textwrap.wrap(sentence, _WIDTH)]
    lines += [f"note: {note}" for note in result.notes]
    return "\n".join(map(printable, lines))


def _table(heading: str, points: Mapping[str, Point], beside: list[Curve]) -> Iterator[str]:
    keys = [key for key in _METRICS if all(key in point.intervals for point in points.values())]
    rows = [[f"{heading:<9}", *(_HEADINGS[key] for key in keys), *(curve.name.upper() for curve in beside)]]
    for number, (label, point) in enumerate(points.items()):
        others = (f"{100 * curve.points[number].metrics.accuracy:5.1f}" for curve in beside)
        rows.append([label, *(_cell(point, key) for key in keys), *others])
    return (f"  {line}" for line in _aligned(rows))


def _cell(point: Point, key: str) -> str:
    low, high = point.intervals[key]
    return f"{100 * getattr(point.metrics, key):5.1f} ({100 * low:.1f}-{100 * high:.1f})".ljust(17)


def _label(setting: Setting) -> str:
    if isinstance(setting, tuple):
        return f"{setting[0]} to {setting[1]}"
    return "exact" if setting is None else f"{setting:,.12g}"
