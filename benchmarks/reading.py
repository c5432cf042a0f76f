"""Time and peak memory of reading, each in a fresh process: `python -m benchmarks.reading`.

The tables are generated. API-Graph is measured too if it is under QMAL_DATA.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from qmal.data.named.catalog import NAMED_SETS, presence

REPEATS = 3
PROGRAM = """
import resource, sys, time
start = time.perf_counter()
{code}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.perf_counter() - start, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
"""


def measure(title: str, code: str) -> float:
    """Print the median seconds, imports included, and the peak memory."""
    # A shell stands between, because a direct child would start with this process's peak as its own.
    command = ["sh", "-c", '"$0" -c "$1"; :', sys.executable, PROGRAM.format(code=code)]
    runs = [subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split() for _ in range(REPEATS)]
    seconds, megabytes = np.median(np.array(runs, float), axis=0)
    print(f"{title:<52}{seconds:6.2f} s {megabytes:7,.0f} MB", flush=True)
    return float(seconds)


def write_tables(folder: Path) -> dict[str, Path]:
    random = np.random.default_rng(0)
    shapes = {
        "79,101 x 1,159 flags": (random.random((1159, 79_101), np.float32) < 0.02).astype(np.int8),
        "500,000 x 50 decimals": random.normal(size=(50, 500_000)).round(5),
        "2,000 x 70 counts": random.integers(10_000, size=(70, 2000)),
    }
    paths = {}
    for number, (title, columns) in enumerate(shapes.items()):
        table = {f"f{i}": column for i, column in enumerate(columns)}
        paths[title] = folder / f"{number}.csv"
        csv.write_csv(pa.table(table | {"label": random.integers(2, size=columns.shape[1])}), paths[title])
    return paths


def main() -> None:
    if presence(NAMED_SETS["apigraph"]) == "present":
        measure("API-Graph's split", "from qmal.data import *; read_split('apigraph', Task())")
    with tempfile.TemporaryDirectory() as folder:
        for title, path in write_tables(Path(folder)).items():
            ours = measure(f"CSV of {title}: qmal.read_data", f"import qmal; qmal.read_data({str(path)!r})")
            bare = measure(f"CSV of {title}: pandas.read_csv", f"import pandas; pandas.read_csv({str(path)!r})")
            print(f"{'  qmal / pandas':<52}{ours / bare:6.2f}")


if __name__ == "__main__":
    main()
