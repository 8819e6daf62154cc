"""Benchmark solvers on the BBOB functions, as COCO does (Hansen et al. 2021). Requires the 'bench' extra."""

from hybridopt.bench.experiment import BenchmarkRun, run_experiment
from hybridopt.bench.metrics import compute_cost, expected_runtime

__all__ = ["BenchmarkRun", "compute_cost", "expected_runtime", "run_experiment"]
