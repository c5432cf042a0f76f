from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from qmal.models.blas import serial_blas


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_any_thread_sets_the_limit_and_the_last_to_leave_lifts_it():
    usual = blas_threads()
    with serial_blas:
        limited = blas_threads()
    assert 1 in limited or not usual
    with ThreadPoolExecutor(1) as other:
        other.submit(serial_blas.__enter__).result()
        assert blas_threads() == limited
        with serial_blas:
            other.submit(serial_blas.__exit__).result()
            assert blas_threads() == limited
    assert blas_threads() == usual
