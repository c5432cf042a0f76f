"""Installs the last commit into a clean environment, makes that read-only, and times a first `compare demo --out`.

Run it as an ordinary user on Linux or macOS, since root can write anywhere. It needs only pip and git.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def install(folder, source, oldest):
    run(sys.executable, "-m", "venv", folder / "venv")
    pip, requirements = (
        [folder / "venv/bin/pip", "--quiet", "--disable-pip-version-check"],
        [f"git+{CHECKOUT.as_uri()}"],
    )
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, *requirements)
        requirements = list(folder.glob("*.whl"))
    if oldest:
        floors = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
        requirements += [floor.replace(">=", "==") for floor in floors]
    run(*pip, "install", *requirements)


def compare_seconds(folder, out):
    """Run in an empty home, so that no cache of an earlier run is found."""
    home, start = folder / "home", time.perf_counter()
    home.mkdir(exist_ok=True)
    environment = {"HOME": str(home), "PATH": os.defpath}
    run(folder / "venv/bin/qmal", "compare", "demo", "--out", out, cwd=home, env=environment, stdout=subprocess.DEVNULL)
    if not (home / out / "report.html").stat().st_size:
        sys.exit("the report is empty")
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git"])
    parser.add_argument("--oldest", action="store_true", help="the oldest dependencies that pyproject.toml allows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install(folder, options.source, options.oldest)
        run("chmod", "-R", "a-w", folder / "venv")
        if os.access(folder / "venv", os.W_OK):
            sys.exit("this user can write to a read-only folder")
        print(f"first run {compare_seconds(folder, 'first'):.1f} s, second {compare_seconds(folder, 'second'):.1f} s")


if __name__ == "__main__":
    main()
