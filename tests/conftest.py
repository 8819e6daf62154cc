import gc
import os
import signal

import pytest

# At the default of 2,000 allocations, collections take 5% of the time of imports and compilation.
gc.set_threshold(50_000)

# Dask workers are forks of one process that has imported `distributed`, which takes 3 s.
os.environ["DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD"] = "forkserver"
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # its threads sample every 10 ms
os.environ["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "500ms"

# With `--dist loadfile`, one process compiles the solvers' kernels while another runs tests that do not use
# them, so that no kernel is compiled twice. The longest files follow, so that the processes end together.
FIRST_PATHS = (
    "tests/_utils/test_jit.py",
    "tests/tsp/",
    "tests/problems/",
    "tests/gui/",
    "tests/test_manual.py",
    "tests/portfolio/",
)


def pytest_collection_modifyitems(items):
    def get_priority(item):
        ranks = (rank for rank, path in enumerate(FIRST_PATHS) if item.nodeid.startswith(path))
        return next(ranks, len(FIRST_PATHS))

    items.sort(key=get_priority)


@pytest.fixture
def default_sigint_handler():
    """A shell's background job starts with SIGINT ignored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)
