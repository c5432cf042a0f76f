"""Prints the survey as Markdown tables. An area is a module here whose `cases(folder)` yields `Case`s."""

import argparse
import importlib
import pkgutil
import statistics
import tempfile
import time
from pathlib import Path

AREAS = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
AREAS.remove("case")
SECONDS_A_CASE = 0.4


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def first_and_warm(call):
    """Return the first call's seconds, and the median of later calls'."""
    first, later = seconds(call), [seconds(call)]
    while sum(later) < SECONDS_A_CASE:
        later.append(seconds(call))
    return first, statistics.median(later)


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{two_figures(seconds * scale)} {unit}"


def two_figures(number):
    return f"{float(f'{number:.2g}'):,.10g}"


def row(case):
    first, warm = first_and_warm(case.run)
    cells = [case.call, case.size, duration(first), duration(warm), "", "", ""]
    if case.yardstick:
        _, theirs = first_and_warm(case.yardstick)
        cells[4:] = case.against, duration(theirs), two_figures(theirs / warm)
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(AREAS)}; all by default")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases whose call or size holds this")
    options = parser.parse_args()
    for area in options.areas or AREAS:
        title = area.replace("_", " ").capitalize()
        print(f"\n### {title}\n\n| call | size | first | warm | yardstick | its time | speed-up |")
        print("|---|---|---:|---:|---|---:|---:|")
        with tempfile.TemporaryDirectory() as folder:
            for case in importlib.import_module(f"benchmarks.survey.{area}").cases(Path(folder)):
                if options.only in f"{case.call} {case.size}":
                    print(row(case), flush=True)


if __name__ == "__main__":
    main()
