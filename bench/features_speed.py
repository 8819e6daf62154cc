"""Time each feature set against pflacco, and print a Markdown table of CPU milliseconds.

python bench/features_speed.py --peer PYTHON --out DIRECTORY

PYTHON is the interpreter of an environment with pflacco 1.2.2. Its times are cached in DIRECTORY.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from markdown_table import print_header, print_row

SIZES = ((2, 100), (10, 500), (2, 1000), (20, 2000), (10, 5000))
SETS_WITH_EVALUATIONS = ("ela_conv", "ela_curv", "ela_local")
Calls = dict[str, Callable[[], object]]


def evaluate_rastrigin(x: np.ndarray) -> np.ndarray:
    return (x * x - 10 * np.cos(2 * np.pi * x)).sum(axis=-1)


def create_sample(d: int, n: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    X = np.random.default_rng(0).uniform(-5, 5, (n, d))
    return X, evaluate_rastrigin(X), [3, 3] + [1] * (d - 2)


def create_hybridopt_calls(d: int, n: int, vectorized: bool = False) -> Calls:
    from hybridopt.features import SETS, compute

    X, y, blocks = create_sample(d, n)
    options = {
        "bounds": (-5, 5),
        "blocks": blocks,
        "fun": evaluate_rastrigin,
        "rng": 0,
        "vectorized": vectorized,
    }
    return {
        name: partial(compute, X, y, sets=name, **options)
        for name in (SETS_WITH_EVALUATIONS if vectorized else SETS)
    }


def create_pflacco_calls(d: int, n: int) -> Calls:
    from pflacco import classical_ela_features as ela

    warnings.simplefilter("ignore")
    X, y, blocks = create_sample(d, n)
    bounds_options = {"lower_bound": [-5.0] * d, "upper_bound": [5.0] * d}
    grid_options, function_options = (
        {**bounds_options, "blocks": blocks, "force": True},
        {**bounds_options, "f": evaluate_rastrigin, "dim": d, "seed": 0},
    )
    functions = {
        "ela_distr": ela.calculate_ela_distribution,
        "ela_meta": ela.calculate_ela_meta,
        "ela_level": ela.calculate_ela_level,
        "ela_conv": partial(ela.calculate_ela_conv, f=evaluate_rastrigin, seed=0),
        "ela_curv": partial(ela.calculate_ela_curvate, sample_size_factor=50, **function_options),
        "ela_local": partial(ela.calculate_ela_local, **function_options),
        "nbc": ela.calculate_nbc,
        "disp": ela.calculate_dispersion,
        "ic": ela.calculate_information_content,
        "pca": ela.calculate_pca,
        "cm_angle": partial(ela.calculate_cm_angle, **grid_options),
        "cm_grad": partial(ela.calculate_cm_grad, **grid_options),
        "cm_conv": partial(ela.calculate_cm_conv, **grid_options),
        "limo": partial(ela.calculate_limo, **grid_options),
    }
    return {name: partial(function, X, y) for name, function in functions.items()}


def time_calls(calls: Calls, d: int, n: int) -> dict[str, float]:
    """Return the minimum CPU time of each call, over up to ten repetitions that start within a second."""
    times = {}
    for name, call in calls.items():
        if (name == "cm_conv" and d > 2) or (name in SETS_WITH_EVALUATIONS and n > 50 * d):
            continue
        durations: list[float] = []
        while len(durations) < 10 and sum(durations) < 1:
            start_time = time.process_time()
            call()
            durations.append(time.process_time() - start_time)
        times[name] = min(durations)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, metavar="PYTHON")
    parser.add_argument("--out", required=True, type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    from hybridopt._utils import jit

    jit.MAX_KERNEL_INTERPRETED_SECONDS = jit.MAX_TOTAL_INTERPRETED_SECONDS = -1.0  # as after many samples
    for call in create_hybridopt_calls(2, 100).values():
        call()  # compiles
    cells: dict[str, dict[tuple[int, int], str]] = {}
    for d, n in SIZES:
        path = args.out / f"pflacco-d{d}-n{n}.json"
        if not path.exists():
            expression = f"time_calls(create_pflacco_calls({d}, {n}), {d}, {n})"
            code = f"from features_speed import *; print(json.dumps({expression}))"
            path.write_bytes(subprocess.check_output([args.peer, "-c", code], cwd=Path(__file__).parent))
        peer_times, hybridopt_times = (
            json.loads(path.read_bytes()),
            time_calls(create_hybridopt_calls(d, n), d, n),
        )
        rows = {f"`{name}`": (hybridopt_times[name], peer_times.get(name)) for name in hybridopt_times}
        sample_only_sets = [name for name in peer_times if name not in SETS_WITH_EVALUATIONS]
        rows["Shared sets that call no function"] = (
            sum(map(hybridopt_times.get, sample_only_sets)),
            sum(map(peer_times.get, sample_only_sets)),
        )
        if n == 50 * d:
            rows["All shared sets"] = sum(map(hybridopt_times.get, peer_times)), sum(peer_times.values())
            hybridopt_times |= time_calls(create_hybridopt_calls(d, n, vectorized=True), d, n)
            rows["The same, `vectorized=True`"] = (
                sum(map(hybridopt_times.get, peer_times)),
                sum(peer_times.values()),
            )
        for name, (seconds, peer_seconds) in rows.items():
            cells.setdefault(name, {})[d, n] = f"{1e3 * seconds:,.1f}" + (
                f" ({peer_seconds / seconds:.1f}×)" if peer_seconds else ""
            )
        print(f"d = {d}, n = {n} done", file=sys.stderr)
    print_header("Set", *(f"d = {d}, n = {n:,}" for d, n in SIZES))
    for name, row in cells.items():
        print_row(name, *(row.get(size, "") for size in SIZES))


if __name__ == "__main__":
    main()
