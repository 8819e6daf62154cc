"""Each value belongs to the point that the history shows, on any workers."""

from multiprocessing.pool import ThreadPool

import pytest

from hybridopt import Choice, minimize


def test_option_keeps_its_identity_in_a_worker_process():
    options = [lambda x: x, lambda x: -x]
    space = {"activation": Choice(options)}
    result = minimize(lambda point: float(point["activation"] == options[1]), space, 2, timeout=60)
    assert sorted(result.history.fun) == [0, 1] and result.x["activation"] is options[0]


def test_unordered_map_is_refused():
    with ThreadPool(1) as pool, pytest.raises(ValueError, match="imap_unordered does not"):
        minimize(sum, [(0, 1)], 5, workers=pool.imap_unordered)
