"""`minimize` with each solver against the nearest library method, `hybridopt bench`, and the first call.

The function is multimodal and has negligible cost. A size is a number of evaluations at d = 10.
"""

import contextlib
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from case import Case

PEERS = {
    "auto": "pycma-bipop",
    "bfgs": "scipy-dual-annealing",
    "cma": "pycma-lq",
    "mlsl": "multistart-lbfgsb",
    "de": "scipy-de",
    "step": "scipy-dual-annealing",
    "rsm": "pycma-bipop",
    "tr": "pycma-bipop",
    "funnel": "pycma-bipop",
}
ROSENBROCK = "lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()"
COCO_LOOP = """
import cma, cocoex
observer = cocoex.Observer("bbob", "result_folder: out")
for problem in cocoex.Suite("bbob", "instances: 1", "dimensions: 2,3 function_indices: 1-{0}"):
    problem.observe_with(observer)
    limits = {{"maxfevals": 1000 * problem.dimension, "verbose": -9}}
    limits["termination_callback"] = lambda search: problem.final_target_hit
    cma.fmin2(problem, problem.initial_solution, 2, limits, restarts=9, bipop=True)
"""


def evaluate_multimodal(x):
    z = x - 1.3 + 0.4 * x[::-1]
    return float(z @ z + 10 * np.sin(z @ z) ** 2 - 10 * np.cos(7 * z * z[::-1]).sum())


def prepare_solver(name, size):
    from hybridopt.bench.measurement import measure_solver
    from hybridopt.bench.solvers import SOLVERS

    def run_solver(budget):
        bounds, unreachable_targets = np.tile([-5.0, 5.0], (10, 1)), [-np.inf]
        with contextlib.chdir(tempfile.mkdtemp()):
            measure_solver(
                SOLVERS[name],
                evaluate_multimodal,
                bounds,
                budget,
                unreachable_targets,
                np.random.default_rng(0),
            )

    run_solver(min(size, 2000))  # completes the imports
    return partial(run_solver, size)


def prepare_script(*arguments):
    command = [sys.executable, *arguments]
    return partial(subprocess.run, command, check=True, cwd=tempfile.mkdtemp(), capture_output=True)


def prepare_first_call(size):
    return prepare_script("-c", f"import hybridopt; hybridopt.minimize({ROSENBROCK}, [(-5, 5)] * 5, {size})")


def prepare_pycma_first_call(size):
    options = {"maxfevals": size, "verbose": -9}
    return prepare_script("-c", f"import cma; cma.fmin2({ROSENBROCK}, [0] * 5, 2, {options}, restarts=9)")


def prepare_bench_command(function_count):
    options = f"out --functions 1-{function_count} --dimensions 2,3 --instances 1 --jobs 1"
    return prepare_script("-m", "hybridopt", "bench", *options.split())


CASES = [
    *(
        Case(
            f"minimize, {solver}",
            peer,
            (3000, 30_000) if solver == "auto" else (5000,),
            partial(prepare_solver, "hybridopt" if solver == "auto" else f"hybridopt-{solver}"),
            partial(prepare_solver, peer),
        )
        for solver, peer in PEERS.items()
    ),
    Case("minimize, gp", "", (200,), partial(prepare_solver, "hybridopt-gp")),
    Case("import and first call, d = 5", "pycma", (2000,), prepare_first_call, prepare_pycma_first_call),
    Case(
        "hybridopt bench",
        "COCO loop with pycma",
        (2, 24),
        prepare_bench_command,
        lambda n: prepare_script("-c", COCO_LOOP.format(n)),
    ),
]
