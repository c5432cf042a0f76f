"""Trains on generated EMBER-sized `.dat` sets of 60,000 and 600,000 rows. Needs Linux and 6 GB of disk.

python -m benchmarks.scale write FOLDER
python -m benchmarks.scale train FOLDER
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

SIZES = 60_000, 600_000
N_COLUMNS, ROWS_A_BLOCK = 2381, 10_000


def write(folder, n_rows):
    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    loadings = random.standard_normal((8, N_COLUMNS), "f")
    with (folder / "X_train.dat").open("wb") as features, (folder / "y_train.dat").open("wb") as labels:
        for _ in range(n_rows // ROWS_A_BLOCK):
            causes = random.standard_normal((ROWS_A_BLOCK, 8), "f")
            np.maximum(causes @ loadings + random.random((ROWS_A_BLOCK, N_COLUMNS), "f"), 0).tofile(features)
            (causes[:, 0] > 0).astype("f").tofile(labels)


def train(folder, model):
    """Return the whole command's seconds, and its peak memory in MB without the mapped file's pages."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "qmal", "train", folder, "--model", model, "--out", folder.with_suffix(".qmal")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - start, peak / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["write", "train"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="qmlp-paper")
    options = parser.parse_args()
    for n_rows in SIZES:
        folder = options.folder / f"rows_{n_rows}"
        if options.step == "write":
            write(folder, n_rows)
        else:
            print("{:>7,} rows: {:.1f} s, {:,.0f} MB".format(n_rows, *train(folder, options.model)), flush=True)


if __name__ == "__main__":
    main()
