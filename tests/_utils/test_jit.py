"""The switch from interpreted to compiled kernels, which must not change any result."""

import copy
import gc
import importlib
import pickle

import numpy as np
import pytest

import hybridopt
from hybridopt._utils import jit
from hybridopt._utils.jit import Kernel, defer_compilation, defer_first_compilation
from hybridopt.features import compute
from hybridopt.numerics import bfgs_model, cma_distribution, smoothing_model
from hybridopt.numerics.bfgs_update import update_hessian
from hybridopt.numerics.line_search import propose_global_step
from hybridopt.numerics.reductions import select_smallest
from hybridopt.numerics.trust_region import restrict_step_to_cube
from hybridopt.portfolio import surrogate


def assert_identical_forms(kernel, *args):
    """Compare the results and the output arguments bit for bit, apart from the payload of a NaN."""
    outcomes = []
    for function in (kernel.interpreted, kernel.compiled):
        arguments = copy.deepcopy(args)
        with np.errstate(all="ignore"):
            result = function(*arguments)
        outcomes.append([*(result if isinstance(result, tuple) else [result]), *arguments])
    for interpreted, compiled in zip(*outcomes, strict=True):
        assert type(interpreted) is type(compiled), kernel.__name__
        np.testing.assert_array_equal(interpreted, compiled, err_msg=kernel.__name__, strict=True)
        if isinstance(compiled, np.ndarray):  # the order selects the BLAS routine of a later product
            assert interpreted.flags.c_contiguous == compiled.flags.c_contiguous, kernel.__name__


def test_every_deferred_kernel_is_identical_in_both_forms(monkeypatch):
    call_counts = {}

    def call_both_forms(kernel, *args):
        if kernel.is_small_call and kernel.is_small_call(*args):
            call_counts[kernel] = call_counts.get(kernel, 0) + 1
            if call_counts[kernel] % 10 == 1 or call_counts[kernel] < 20:
                assert_identical_forms(kernel, *args)
        return kernel.compiled(*args)

    def evaluate_with_failures(x):
        return np.nan if x[0] > 3 else np.sum(x**2 - np.cos(5 * x)) + 0.3 * x[0] * x[1]

    monkeypatch.setattr(Kernel, "__call__", call_both_forms)
    monkeypatch.setattr(Kernel, "is_cached", property(lambda kernel: False))
    for objective_count in (2, 3, 4):
        hybridopt.minimize_multiobjective(
            lambda x, m=objective_count: [evaluate_with_failures(x + i) for i in range(m)],
            [(-3, 4)] * 3,
            60,
            constraints={"type": "ineq", "fun": lambda x: 4 - x @ x},
            rng=0,
        )
    for solver in ("auto", "cma", "step"):
        hybridopt.minimize(evaluate_with_failures, [(-3, 4)] * 4, 1500, solver=solver, rng=0)
    hybridopt.minimize(evaluate_with_failures, [(1.3, 3)] * 4, 400, solver="tr", rng=0)  # steps hit bounds
    hybridopt.minimize(lambda x: np.abs(np.cumsum(x - 1)).sum(), [(-3, 4)] * 4, 600, solver="bfgs", rng=0)
    tied_points = np.random.default_rng(0).integers(4, size=(80, 3)).astype(float)
    compute(tied_points, tied_points.sum(axis=1), sets=["nbc", "disp", "ic", "ela_level"], rng=0)

    deferred_kernels = {
        value
        for value in gc.get_objects()
        if type(value) is Kernel and value.is_small_call and value.__module__.startswith("hybridopt.")
    }
    assert not [kernel.__name__ for kernel in deferred_kernels ^ set(call_counts)]


def rank_entries(x, count):
    return select_smallest(x, count)


RANK_ENTRIES, SELECT_TRANSFORM, BUILD_SYSTEM = map(
    Kernel, (rank_entries, surrogate._select_transform, surrogate._build_weighted_system)
)


@pytest.mark.parametrize("special_value", [0.0, 1e-320, 1e308, np.inf, np.nan])
def test_both_forms_are_identical_on_extreme_values(special_value):
    rng = np.random.default_rng(0)
    for size in [3, 4, 9] * 10:
        a, b = np.where(rng.random((2, size)) < 0.4, special_value, rng.random((2, size)))
        assert_identical_forms(surrogate.compute_kendall_tau, a, b)
        assert_identical_forms(SELECT_TRANSFORM, np.array([a, b, -a, -b]), size - 1)
        assert_identical_forms(RANK_ENTRIES, a, 4)
        assert_identical_forms(bfgs_model._limit_step, a, b, -np.ones(size), np.ones(size), np.inf, 0.5)
        assert_identical_forms(update_hessian, np.eye(size), a, b, 0.6)
        assert_identical_forms(cma_distribution._factorize_covariance, np.diag(a))
        assert_identical_forms(cma_distribution._clip_distance, a, b, 0.1, np.eye(size))
        assert_identical_forms(smoothing_model._compute_posterior, np.column_stack([a, b[::-1]]), b, 0.01)
        assert_identical_forms(restrict_step_to_cube, a, b, np.eye(size), np.full(size, 0.5), np.eye(size))
        if np.isfinite(special_value):
            values = a * rng.choice([-1, 1], size)
            assert_identical_forms(BUILD_SYSTEM, np.ones((2, size)), np.sort(values))
        if not np.isnan(special_value):  # a failed evaluation is passed as inf
            a[rng.integers(size)] = 0.0
            assert_identical_forms(propose_global_step, np.sort(rng.random(size)), a, 1e-9, 1e-6, 0.1, True)


def create_type_probe():
    """Return a kernel that tells its form: only the compiled one overflows."""

    @defer_compilation(lambda count: count < 10)
    def is_compiled(count):
        return count * 2**62 * 4 == 0

    return is_compiled


def test_kernel_is_compiled_from_its_first_large_call():
    is_compiled = create_type_probe()
    assert [is_compiled(count) for count in (1, 10, 1)] == [False, True, True]


def test_kernel_is_compiled_once_interpretation_exceeds_the_limits(monkeypatch):
    monkeypatch.setattr(jit, "MAX_TOTAL_INTERPRETED_SECONDS", 0.0)
    monkeypatch.setattr(jit, "MAX_UNCACHED_INTERPRETED_SECONDS", 0.0)
    monkeypatch.setattr(jit, "MAX_KERNEL_INTERPRETED_SECONDS", 0.0)
    monkeypatch.setattr(jit, "UNCACHED_SECONDS_PER_BYTE", 0.0)
    is_compiled = create_type_probe()
    assert not is_compiled(1)
    assert any(is_compiled(1) for _ in range(100_000))


def test_first_compilation_is_deferred_until_the_kernel_is_cached(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    (path := tmp_path / "kernels.py").write_text("def is_compiled(A):\n    return len(A) * 2**62 * 4 == 0\n")
    monkeypatch.syspath_prepend(path.parent)
    function = importlib.import_module("kernels").is_compiled
    small, large = np.ones((1, 1)), np.ones((jit.MAX_SMALL_ROW_COUNT + 1, 1))

    assert [defer_first_compilation(function)(A) for A in (small, large, small)] == [False, True, True]


def test_cached_kernel_follows_change_of_callee_in_another_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "caller.py").write_text("from callee import get_value\ndef call():\n    return get_value()\n")
    for value in (1, 22):
        (tmp_path / "callee.py").write_text(f"def get_value():\n    return {value}\n")
        jit._compute_checksum.cache_clear()
        importlib.reload(importlib.import_module("callee"))
        assert Kernel(importlib.reload(importlib.import_module("caller")).call)() == value


def test_kernel_is_pickled_by_reference():
    assert pickle.loads(pickle.dumps(propose_global_step)) is propose_global_step
