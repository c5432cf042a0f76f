"""Holds BLAS to one thread, so that results do not depend on the machine and our own threads do not fight it."""

import threading
from typing import Any

import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.
from threadpoolctl import ThreadpoolController


class _SerialBlas:
    """The setting is global to the process, so the first caller sets it and the last one restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._libraries = ThreadpoolController().select(user_api="blas")
        self._n_users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_users:
                self._limit = self._libraries.limit(limits=1)
                self._hand_back()
            self._n_users += 1

    def __exit__(self, *exception: Any) -> None:
        with self._lock:
            self._n_users -= 1
            if not self._n_users:
                self._limit.restore_original_limits()
                self._hand_back()

    def _hand_back(self) -> None:
        """threadpoolctl lets no other thread change a limit until the one that set it leaves a `with` block."""
        with self._libraries.limit(limits=None):
            pass


serial_blas = _SerialBlas()
