import multiprocessing
import os
import sys

import numpy as np
import pytest

from qmal import Noise, Simulator, circuits
from qmal.simulate import choose, store

ARRAYS = {"first": np.arange(9000).astype(np.uint8), "second": np.arange(700)}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("QMAL_CACHE", str(tmp_path))


def test_no_flipped_bit_changes_what_is_read():
    path = store.entry(b"arrays")
    store.write(path, ARRAYS)
    np.testing.assert_equal(store.read(path), ARRAYS)
    whole = path.read_bytes()
    for place in range(-150, 200):  # The list of arrays, and the first one's shape.
        for bit in range(8):
            damaged = bytearray(whole)
            damaged[place] ^= 1 << bit
            path.write_bytes(damaged)
            if (found := store.read(path)) is not None:
                np.testing.assert_equal(found, ARRAYS)


def test_a_full_folder_drops_what_was_used_longest_ago_and_nothing_foreign(monkeypatch):
    used, unused, new = (store.entry(name) for name in (b"used", b"unused", b"new"))
    foreign = used.with_name("results.npz")
    for time, path in enumerate([foreign, used, unused]):
        store.write(path, ARRAYS)
        os.utime(path, (time, time))
    monkeypatch.setattr(store, "_MAX_BYTES", 2 * used.stat().st_size)
    store.read(used)
    store.write(new, ARRAYS)
    assert set(used.parent.iterdir()) == {foreign, used, new}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_child_forked_during_planning_plans_for_itself():
    circuit = circuits.qmlp(2)
    child = multiprocessing.get_context("fork").Process(target=Simulator, args=[circuit, None, "statevector"])
    choose.kept_engines.clear()
    choose.kept_engines.get((circuit, Noise(), "statevector"), child.start)
    choose.kept_engines.clear()
    child.join(30)
    status = child.exitcode
    child.kill()
    assert status == 0
