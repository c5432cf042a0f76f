import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from qmal.cli.app import run

settings.register_profile("qmal", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("qmal")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QMAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of published data sets. Tests that need it are skipped without it."""
    if not os.environ.get("QMAL_DATA"):
        pytest.skip("QMAL_DATA is not set")
    return Path(os.environ["QMAL_DATA"])


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("inspect", path).out`."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call
