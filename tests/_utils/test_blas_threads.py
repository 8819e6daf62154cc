"""The temporary limit of one BLAS thread."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_limits

from hybridopt._utils.blas_threads import _get_controller, call_single_threaded, map_in_threads


def get_thread_counts():
    return {library.num_threads for library in _get_controller().lib_controllers}


def test_limit_is_restored_after_an_exception():
    def raise_with_counts(_):
        raise ValueError(get_thread_counts())

    with threadpool_limits(2, "blas"):
        with pytest.raises(ValueError, match=r"^\{1\}$"):
            call_single_threaded(raise_with_counts, None)
        assert get_thread_counts() == {2}


def test_another_thread_can_set_a_limit_afterwards():
    def read_limited_counts():
        with threadpool_limits(2, "blas"):
            return get_thread_counts()

    call_single_threaded(lambda _: None, None)
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(read_limited_counts).result() == {2}


@pytest.mark.parametrize("limit", [1, 3])
def test_map_keeps_order_and_uses_the_blas_thread_count(limit):
    barrier = threading.Barrier(limit, timeout=30)

    def identify_thread(index):
        if index:
            barrier.wait()
        return index, threading.get_ident()

    with threadpool_limits(limit, "blas"):
        indices, thread_ids = zip(*map_in_threads(identify_thread, range(7)), strict=True)
    assert indices == tuple(range(7)) and len(set(thread_ids[1:])) == limit
