"""Time feature extraction against pefile's full parse, and its growth from 1,000 to 10,000 files.

    python -m benchmarks.extraction speed FOLDER
    python -m benchmarks.extraction scale FOLDER

FOLDER holds harmless PE files. `scale` needs Linux, and room for 10,000 copies of those under 256 KB.
"""

import argparse
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import numpy as np
import pefile

from qmal.features.extractors import opcodes
from qmal.features.image import Image
from qmal.features.records import OK, read_file
from qmal.features.sets import PE
from qmal.features.walk import walk


def seconds(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    gc.collect()  # Each side pays for its own garbage.
    return time.perf_counter() - start


def peak_megabytes(command):
    """Run a command, and return its peak memory and that of its largest worker."""
    peaks = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, TypeError):  # A process may end while it is looked at.
                threads = Path(f"/proc/{process.pid}/task").glob("*/children")
                for pid in [process.pid, *(int(pid) for file in threads for pid in file.read_text().split())]:
                    peaks[pid] = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
            time.sleep(0.03)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peaks.pop(process.pid) / 1024, max(peaks.values()) / 1024


def speed(files):
    """Time each file in this process. qmal reads and hashes it too; pefile is handed its bytes."""
    times = []
    gc.freeze()
    for path in files:
        data = Path(path).read_bytes()
        ours, image = seconds(read_file, path), Image(data)
        more_code = seconds(opcodes.opcode_features, image, len(data)) - seconds(opcodes.opcode_features, image)
        times.append((seconds(pefile.PE, data=data), ours, ours + more_code))
    peer, capped, uncapped = np.array(times).T * 1000
    print(f"{len(files)} files, {sum(map(os.path.getsize, files)) / 1e6:.0f} MB, {len(PE.columns)} features")
    print(f"{'':22}{'mean ms':>9}{'median ms':>11}{'speed-up: total':>17}{'median':>8}{'worst':>7}{'files >= 3':>12}")
    for name, own in {"pefile, full parse": peer, "qmal": capped, "qmal, no cap on code": uncapped}.items():
        ratios = peer / own
        print(
            f"{name:22}{own.mean():9.1f}{np.median(own):11.1f}{peer.sum() / own.sum():17.1f}"
            f"{np.median(ratios):8.1f}{ratios.min():7.1f}{np.mean(ratios >= 3):12.0%}"
        )


def scale(files):
    """Run the whole command on copies, made distinct by a few bytes at the end so that none is dropped."""
    small = [path for path in files if Path(path).stat().st_size < 256_000]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(number)) for number in range(10)]
        for folder in folders:
            folder.mkdir()
            for number, path in zip(range(1000), cycle(small)):
                copy = folder / str(number)
                copy.write_bytes(Path(path).read_bytes() + bytes(copy))
        print(f"{'files':>7}{'seconds':>9}{'ms a file':>11}{'command MB':>12}{'worker MB':>11}")
        for count, paths in {1: [folders[0] / "0"], 1000: folders[:1], 10_000: folders}.items():
            command = [sys.executable, "-m", "qmal", "extract", *paths, "--out", f"{scratch}/o.parquet"]
            start = time.perf_counter()
            parent, worker = peak_megabytes(command)
            elapsed = time.perf_counter() - start
            print(f"{count:7,}{elapsed:9.1f}{1000 * elapsed / count:11.2f}{parent:12.0f}{worker:11.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=("speed", "scale"))
    parser.add_argument("folder")
    options = parser.parse_args()
    readable = [path for path in walk(options.folder) if read_file(path).status == OK]
    {"speed": speed, "scale": scale}[options.measure](readable)
