"""The validation of `workers`, `vectorized` and `timeout`, and the choice of their evaluator."""

import numbers
import reprlib
import sys
from concurrent.futures import Executor
from typing import Protocol, TypeIs

import numpy as np

from hybridopt._utils.validation import validate_number
from hybridopt.core.objective import Objective
from hybridopt.execution.evaluator import Evaluator
from hybridopt.execution.executor_evaluator import ExecutorEvaluator, MapEvaluator, MapFunction
from hybridopt.execution.process_evaluator import ProcessEvaluator, count_cores
from hybridopt.execution.vectorized_evaluator import VectorizedEvaluator

MAX_PROCESS_COUNT = 1024
MAX_BATCH_SIZE = 1_000_000
MIN_TIMEOUT = 1e-6  # seconds


class ClusterClient(Protocol):
    """A client such as `dask.distributed.Client`."""

    def get_executor(self) -> Executor: ...


type WorkersLike = int | Executor | ClusterClient | MapFunction


def create_evaluator(
    objective: Objective, workers: WorkersLike | None, vectorized: bool | int, timeout: float | None
) -> Evaluator | None:
    """Return the evaluator for these arguments of `minimize`, or None for serial calls in this process."""
    if timeout is not None:
        timeout = validate_number(timeout, "timeout", MIN_TIMEOUT)
    is_serial = workers is None or (_is_count(workers) and workers == 1)
    if vectorized:
        if not is_serial or timeout is not None:
            raise ValueError("vectorized=True makes one call per batch, so it takes no workers or timeout")
        if isinstance(vectorized, bool | np.bool_):
            return VectorizedEvaluator(objective, None)
        batch_size = int(validate_number(vectorized, "vectorized", 1, MAX_BATCH_SIZE))
        return VectorizedEvaluator(objective, batch_size)
    if is_serial:
        return None if timeout is None else ProcessEvaluator(objective, 1, timeout)
    if _is_count(workers):
        return ProcessEvaluator(objective, count_workers(int(workers)), timeout)
    if executor := _find_executor(workers):
        if (distributed := sys.modules.get("distributed.cfexecutor")) and isinstance(
            executor, distributed.ClientExecutor
        ):
            from hybridopt.execution.dask_evaluator import DaskEvaluator

            return DaskEvaluator(objective, executor, timeout)
        return ExecutorEvaluator(objective, executor, timeout)
    if "unordered" in (name := getattr(workers, "__name__", "")):
        raise ValueError(f"workers must return the results in the order of the points, which {name} does not")
    if callable(workers):
        return MapEvaluator(objective, workers, timeout)
    raise ValueError(
        "workers must be a count, a map-like callable, an Executor or a Dask client, "
        f"got {reprlib.repr(workers)}"
    )


def count_workers(workers: int) -> int:
    """Validate a process count, and replace -1 by the number of cores."""
    if workers != -1 and not 1 <= workers <= MAX_PROCESS_COUNT:
        raise ValueError(f"workers must be from 1 to {MAX_PROCESS_COUNT}, or -1 for all cores, got {workers}")
    return count_cores() if workers == -1 else workers


def _is_count(workers: object) -> TypeIs[int]:
    return isinstance(workers, numbers.Integral) and not isinstance(workers, bool)


def _find_executor(workers: object) -> Executor | None:
    """An executor's `map` stands for the executor, which need not wait for a batch's slowest point."""
    if getattr(workers, "__name__", "") == "map":
        workers = getattr(workers, "__self__", None)
    if isinstance(workers, Executor):
        return workers
    return workers.get_executor() if hasattr(workers, "get_executor") else None
