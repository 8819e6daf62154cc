"""The thread count of BLAS, which also limits the threads of large feature computations.

The optimizer's own matrices are small, so additional threads only wait for each other, for very long on a
busy machine. Its arithmetic is therefore limited to one.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from threadpoolctl import OpenBLASController, ThreadpoolController

# The setting is process-wide. If two threads both saved and restored it, one could restore the other's limit.
_limit_lock = threading.Lock()


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def is_blas_multithreaded() -> bool:
    return any(library.num_threads != 1 for library in _get_controller().lib_controllers)


def map_in_threads[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item]
) -> Iterator[Output]:
    """Like `map`, on as many threads as BLAS may use. `function` should release the GIL."""
    yield from map(function, items[:1])  # one thread compiles the kernels
    thread_count = min((library.num_threads for library in _get_controller().lib_controllers), default=1)
    if thread_count <= 1:
        yield from map(function, items[1:])
        return
    with ThreadPoolExecutor(thread_count, "hybridopt") as executor:
        yield from executor.map(function, items[1:], buffersize=2 * thread_count)


def call_single_threaded[Argument](function: Callable[[Argument], None], argument: Argument) -> None:
    if not _limit_lock.acquire(blocking=False):
        return function(argument)
    # `ThreadpoolController.limit` takes 20 µs for each request, mostly to describe the libraries.
    previous_counts = []
    try:
        for library in _get_controller().lib_controllers:
            previous_counts.append((library, library.get_num_threads()))
            library.set_num_threads(1)
        return function(argument)
    finally:
        try:
            for library, thread_count in previous_counts:
                library.set_num_threads(thread_count)
            OpenBLASController.clear_controlling_thread()  # other threads may set limits again
        finally:
            _limit_lock.release()
