"""Numerical kernels, which numba compiles on demand.

Loading numba takes 0.6 s and 120 MB, and compiling a kernel up to a few seconds. A kernel declared with
`defer_compilation` is therefore interpreted until its run time justifies that cost. The switch depends on
timing, so both forms must return identical bits, which `tests/_utils/test_jit.py` checks. Such a kernel uses
only correctly rounded operations (no `**`, `np.log`, `sum` or `@`), and the primitives of `compile_as`. It
returns Python scalars, and does not divide by one that can be 0.

A kernel can call other kernels, and plain functions of this package, which are compiled with it. numba
cannot infer the type of an assignment expression.
"""

import dis
import math
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any, ClassVar, cast

import numpy as np

from hybridopt._utils.fortran_routine import FortranRoutine

MAX_TOTAL_INTERPRETED_SECONDS = 1.5  # of all kernels, before numba is loaded
MAX_UNCACHED_INTERPRETED_SECONDS = 2.5  # the same, for a kernel that numba must first compile
MAX_KERNEL_INTERPRETED_SECONDS = 0.02  # of one kernel, once numba is loaded
# The same for an uncached kernel, per byte of its bytecode. Compiling takes about three times as long.
UNCACHED_SECONDS_PER_BYTE = 1e-4
TIMING_INTERVAL = 8  # of so many short calls one is timed, since reading the clock takes a system call
MAX_SHORT_CALL_SECONDS = 1e-4
MAX_SMALL_ROW_COUNT = 256
NUMBA_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

_COMPILED_EQUIVALENTS: dict[object, Callable[..., Any]] = {}


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, with IEEE division, and cache on disk if a cache directory is writable."""
    return cast(Function, Kernel(function))


def compile_concurrent_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_kernel`, for a kernel that several threads call at once. It releases the GIL."""
    return cast(Function, Kernel(function, releases_gil=True))


def defer_compilation[Function: Callable[..., Any]](
    is_small_call: Callable[..., bool] = lambda *args: True,
) -> Callable[[Function], Function]:
    """Like `compile_kernel`, but interpret the first calls whose arguments satisfy `is_small_call`."""

    def decorate(function: Function) -> Function:
        return cast(Function, Kernel(function, is_small_call))

    return decorate


def defer_first_compilation[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `defer_compilation` on small matrices, but load the kernel at once if it is cached."""

    def is_small_call(*args: Any) -> bool:
        matrices = (a for a in args if isinstance(a, np.ndarray) and a.ndim > 1)
        return not kernel.is_cached and all(len(matrix) <= MAX_SMALL_ROW_COUNT for matrix in matrices)

    kernel = Kernel(function, is_small_call)
    return cast(Function, kernel)


def compile_as[Function: Callable[..., Any]](
    equivalent: Callable[..., Any],
) -> Callable[[Function], Function]:
    """Declare a primitive, which a compiled kernel replaces by an `equivalent` with identical results."""

    def decorate(function: Function) -> Function:
        _COMPILED_EQUIVALENTS[function] = equivalent
        return function

    return decorate


@compile_as(range)
def sliced_range(stop: int) -> Iterable[int]:
    """`range` for a loop of independent iterations that only subscript with the index.

    The interpreter runs the body once, on a slice.
    """
    return cast("Iterable[int]", (slice(stop),))


@compile_as(range)
def vectorized_range(stop: int) -> Iterable[int]:
    """`range` for a loop of independent iterations. The interpreter runs the body once, on all indices."""
    return cast("Iterable[int]", (np.arange(stop),))


@compile_as(range)
def broadcast_range(stop: int) -> Iterable[int]:
    """`range` for a loop inside a `vectorized_range` loop. The interpreter's indices form a column.

    If `stop` depends on the outer index, they extend to its maximum, and the body must mask the excess.
    """
    stops = np.asarray(stop).ravel()
    return cast("Iterable[int]", (np.arange(stops[stops.argmax()] if stops.size else 0)[:, None],))


@compile_as(int)
def count_true(condition: bool) -> int:
    """Count the iterations of the enclosing vectorized loops in which `condition` holds."""
    return int(np.count_nonzero(condition))


def _return_argument(value: Any) -> Any:
    return value


@compile_as(_return_argument)
def to_lists(array: np.ndarray) -> Any:
    """The array, for scalar loops that subscript one axis at a time. The interpreter gets a copy as lists.

    It subscripts these and computes with their Python floats three times as fast.
    """
    return array.tolist()


@compile_as(_return_argument)
def to_column(value: float) -> float:
    """A value of an outer `sliced_range` loop, for use in an inner one."""
    return cast(float, np.asarray(value)[:, None])


def _subtract_scalar(total: float, term: float) -> float:
    return total - term


@compile_as(_subtract_scalar)
def subtract_in_order(total: float, term: float) -> float:
    """Subtract the `term` of each iteration of the enclosing `broadcast_range` loop, one after another."""
    return cast(float, np.subtract.reduce(np.concatenate([np.asarray(total)[None], np.asarray(term)])))


def _select_scalar(condition: bool, a: float, b: float) -> float:
    return a if condition else b


@compile_as(_select_scalar)
def select_value(condition: bool, a: float, b: float) -> float:
    """`np.where` in a vectorized loop. numba's allocates an array for each scalar."""
    return cast(float, np.where(condition, a, b))


@compile_as(math.pow)
def compute_power(x: float, exponent: float) -> float:
    """The C library's power of a scalar."""
    return np.float64(x) ** exponent


@compile_as(math.log)
def compute_log(x: float) -> float:
    """The C library's logarithm in a vectorized loop. On some processors, NumPy's differs in the last bit."""
    return cast(float, np.fromiter(map(math.log, np.asarray(x).ravel().tolist()), float))


@compile_as(math.exp)
def compute_exp(x: float) -> float:
    """Like `compute_log`. The result must not overflow."""
    return cast(float, np.fromiter(map(math.exp, np.asarray(x).ravel().tolist()), float))


class Kernel:
    """A function that is compiled at its first call, or at the first for which interpretation is too slow."""

    _total_interpreted_seconds: ClassVar[float] = 0.0

    def __init__(
        self,
        function: Callable[..., Any],
        is_small_call: Callable[..., bool] | None = None,
        releases_gil: bool = False,
    ) -> None:
        update_wrapper(self, function)
        self._function, self.is_small_call = cast(FunctionType, function), is_small_call
        self._releases_gil, self._is_compiled, self._interpreted_seconds = releases_gil, False, 0.0
        self._untimed_call_count = 0  # of the next calls

    def __call__(self, *args: Any) -> Any:
        if self._is_compiled:
            return self.compiled(*args)
        is_small = self.is_small_call and self.is_small_call(*args)
        if is_small and self._untimed_call_count > 0:
            self._untimed_call_count -= 1
            return self._run_interpreted(*args)
        if not is_small or self._is_interpretation_too_slow():
            self._is_compiled = True
            return self.compiled(*args)
        start_time = time.thread_time()
        result = self._run_interpreted(*args)
        if (seconds := time.thread_time() - start_time) < MAX_SHORT_CALL_SECONDS:
            self._untimed_call_count, seconds = TIMING_INTERVAL - 1, seconds * TIMING_INTERVAL
        self._interpreted_seconds += seconds
        Kernel._total_interpreted_seconds += seconds
        return result

    def __reduce__(self) -> str:
        return self._function.__qualname__

    @cached_property
    def interpreted(self) -> Callable[..., Any]:
        namespace = self._function.__globals__
        kernels = {
            name: value.interpreted
            for name in self._function.__code__.co_names
            if isinstance(value := namespace.get(name), Kernel)
        }
        return _replace_globals(self._function, kernels) if kernels else self._function

    @cached_property
    def compiled(self) -> Callable[..., Any]:
        from numba import njit

        function = _link_function(self._function)
        function.__qualname__ = self._cache_name
        try:
            return njit(cache=True, nogil=self._releases_gil, **NUMBA_OPTIONS)(function)
        except RuntimeError:  # neither the installation nor the home directory is writable
            return njit(nogil=self._releases_gil, **NUMBA_OPTIONS)(function)

    @cached_property
    def is_cached(self) -> bool:
        """Whether numba seems to have stored its code. A wrong answer only costs time."""
        source = Path(self._function.__code__.co_filename)
        pattern = f"{source.stem}.{self._cache_name}-*.nbi"
        directory = os.environ.get("NUMBA_CACHE_DIR")
        if not directory and os.access(source.parent, os.W_OK):
            return any((source.parent / "__pycache__").glob(pattern))
        return any(Path(directory or os.path.expanduser("~/.cache/numba")).glob(f"*/{pattern}"))

    @cached_property
    def _run_interpreted(self) -> Callable[..., Any]:
        return np.errstate(all="ignore")(self.interpreted)

    @cached_property
    def _cache_name(self) -> str:
        """numba only notices a change of the kernel's own file, so this has a checksum of all sources."""
        paths = {function.__code__.co_filename for function in _find_functions(self)}
        checksums = sorted(map(_compute_checksum, paths))
        return f"{self._function.__name__}_{zlib.crc32(repr(checksums).encode()):08x}"

    @cached_property
    def _bytecode_size(self) -> int:
        return sum(len(function.__code__.co_code) for function in _find_functions(self))

    def _is_interpretation_too_slow(self) -> bool:
        seconds, total_seconds = self._interpreted_seconds, Kernel._total_interpreted_seconds
        if "numba" in sys.modules:
            total_seconds = math.inf
        if not (seconds > MAX_KERNEL_INTERPRETED_SECONDS and total_seconds > MAX_TOTAL_INTERPRETED_SECONDS):
            return False
        return self.is_cached or (
            total_seconds > MAX_UNCACHED_INTERPRETED_SECONDS
            and seconds > UNCACHED_SECONDS_PER_BYTE * self._bytecode_size
        )


@cache
def _find_callees(function: FunctionType) -> dict[str, Any]:
    """Return the globals that `function` calls in its compiled form, by name."""
    values = {
        instruction.argval: function.__globals__.get(instruction.argval)
        for instruction in dis.get_instructions(function)
        if instruction.opname == "LOAD_GLOBAL"
    }
    return {
        name: _COMPILED_EQUIVALENTS.get(value, value) if isinstance(value, FunctionType) else value
        for name, value in values.items()
        if isinstance(value, Kernel | FunctionType | FortranRoutine)
    }


def _find_functions(callee: object) -> set[Any]:
    """Return the functions that determine its compiled code."""
    if isinstance(callee, Kernel):
        return _find_functions(callee._function)
    if isinstance(callee, FortranRoutine):
        return {FortranRoutine.__call__}
    if not isinstance(callee, FunctionType):
        return set()
    return {callee}.union(*map(_find_functions, _find_callees(callee).values()))


@cache
def _compute_checksum(path: str) -> int:
    try:
        return zlib.crc32(Path(path).read_bytes())
    except OSError:  # in a zip file, or without sources
        return 0


def _link_function(function: FunctionType) -> FunctionType:
    """Return a copy of `function` that calls the compiled form of each callee."""
    callees = _find_callees(function)
    return _replace_globals(function, {name: _compile_callee(callee) for name, callee in callees.items()})


def _compile_callee(callee: object) -> object:
    if isinstance(callee, Kernel | FortranRoutine):
        return callee.compiled
    return _compile_subroutine(callee) if isinstance(callee, FunctionType) else callee


@cache
def _compile_subroutine(function: FunctionType) -> object:
    from numba import njit

    options: dict[str, Any] = NUMBA_OPTIONS | {"no_cpython_wrapper": True}
    return njit(**options)(_link_function(function))


def _replace_globals(function: FunctionType, replacements: dict[str, Any]) -> FunctionType:
    return FunctionType(function.__code__, function.__globals__ | replacements, argdefs=function.__defaults__)
