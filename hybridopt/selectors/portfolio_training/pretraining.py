"""The training data and the learner of the pretrained selector."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.portfolio import MEMBERS
from hybridopt.selectors.portfolio_training.forkable_run import TARGET_FRACTIONS
from hybridopt.selectors.portfolio_training.measurement import Measurement, build_table, measure_arms
from hybridopt.selectors.portfolio_training.training import DEFAULT_LEARNER
from hybridopt.selectors.portfolio_training.training_problems import (
    PLAIN,
    create_training_problem,
    generate_base_problem,
    get_variant,
)
from hybridopt.selectors.table import Table
from hybridopt.selectors.validation import cross_validate

PRETRAINING_LEARNER = replace(DEFAULT_LEARNER, max_bytes=1_500_000)  # the file is part of the wheel
FOLD_COUNT = 8
#: Every such problem has a start. Its probe then gives the features of a run with `x0` or without a budget.
START_PERIOD = 3
ELA_PREFIXES = ("ela_", "nbc.", "disp.", "ic.", "pca.", "landscape.")
PROBE_PREFIXES = ("probe.", "basin.", "smoothing.")


@dataclass(frozen=True, eq=False)
class PretrainingData:
    """The measurements on the generated problems with the seeds 0 to m - 1."""

    table: Table  # a row per measured state, grouped by problem family
    row_seeds: IntArray  # (n,) the problem of each row
    target_ranges: FloatArray  # (m, 2) each problem's first and last target; NaN if no value was finite
    families: NDArray[np.str_]  # (m,)

    def compute_targets(self, seed: int) -> FloatArray:
        """Return all targets of one problem."""
        first, last = self.target_ranges[seed]
        offsets = TARGET_FRACTIONS - TARGET_FRACTIONS[-1]
        return last + (first - last) * offsets / offsets[0]

    def iterate_seeds(self, max_budget: float = math.inf, is_plain: bool = True) -> Iterator[int]:
        """Yield those of the plain problems without noise, or else of the variants, if targets differ."""
        for seed in np.flatnonzero(self.target_ranges[:, 0] > self.target_ranges[:, 1]).tolist():
            if is_plain != (get_variant(seed) == PLAIN):
                continue
            problem = generate_base_problem(seed)
            if problem.budget <= max_budget and not (is_plain and "noise" in problem.modifiers):
                yield seed

    def save(self, path: Path) -> None:
        """Write the measurements in reduced precision."""
        with path.open("wb") as file:
            np.savez_compressed(
                file,
                features=self.table.features.astype(np.float32),
                costs=self.table.costs.astype(np.float16),
                feature_names=self.table.feature_names,
                arms=self.table.algorithms,
                seeds=self.row_seeds,
                families=self.families,
                ends=self.target_ranges,
            )

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file written by `save`."""
        with np.load(path) as arrays:
            seeds, families = arrays["seeds"], arrays["families"]
            table = Table(
                arrays["features"], arrays["costs"], arrays["feature_names"], arrays["arms"], families[seeds]
            )
            return cls(table, seeds, arrays["ends"], families)


def measure_generated_problems(problem_count: int, cache_directory: Path, jobs: int) -> PretrainingData:
    """Measure every arm on `problem_count` generated problems, resuming from `cache_directory`."""
    seeds = range(problem_count)
    tasks = {str(seed): partial(_measure_generated_problem, seed) for seed in seeds}
    measurements = run_cached_tasks(tasks, cache_directory, {"members": list(MEMBERS)}, jobs)
    table = build_table(measurements, seeds)
    families = np.array([generate_base_problem(seed).family for seed in seeds])
    target_ranges = [m["targets"][:: TARGET_FRACTIONS.size - 1] or [math.nan] * 2 for m in measurements]
    by_family = Table(
        table.features, table.costs, table.feature_names, table.algorithms, families[table.groups]
    )
    return PretrainingData(by_family, table.groups, np.array(target_ranges), families)


def _measure_generated_problem(seed: int) -> Measurement:
    problem = create_training_problem(seed)
    d = len(problem.bounds)
    low, high = np.transpose(problem.bounds)
    start = low + (high - low) * np.random.default_rng(seed).uniform(0.4, 0.6, d)
    if problem.integrality is not None:
        start = np.where(problem.integrality, np.rint(start), start)
    limit = min(400 * d, 3000 + 100 * d) // (1 if get_variant(seed) == PLAIN else 2)  # variants take longer
    return measure_arms(problem, seed, MEMBERS, limit, start if seed % START_PERIOD == 0 else None)


def drop_features(table: Table, prefixes: tuple[str, ...]) -> Table:
    """Return `table` without the features whose names start with one of `prefixes`."""
    indices = [i for i, name in enumerate(table.feature_names) if not name.startswith(prefixes)]
    names = [table.feature_names[i] for i in indices]
    return Table(table.features[:, indices], table.costs, names, table.algorithms, table.groups)


def compare_learners(table: Table, jobs: int) -> Iterator[str]:
    """Cross-validate variants of the learner with whole families held out. Yield a Markdown table's lines."""
    learner = PRETRAINING_LEARNER
    variants = {
        "regression (shipped)": (table, learner),
        "pairwise regression": (table, replace(learner, approach="pairwise")),
        "classification": (table, replace(learner, approach="classification")),
        "regression, forward feature selection": (table, replace(learner, feature_selection="forward")),
        "regression, tuned hyperparameters": (table, replace(learner, tuning=12)),
        "regression, no ELA features": (drop_features(table, ELA_PREFIXES), learner),
        "regression, no features of the probe": (drop_features(table, PROBE_PREFIXES), learner),
    }
    yield "| Learner | Evaluations, single best over selector | Gap closed |"
    yield "|---|---|---|"
    for name, variant in variants.items():
        result = cross_validate(*variant, FOLD_COUNT, workers=jobs)
        yield f"| {name} | {math.exp(result.sbs - result.selector):.3f} | {result.gap_closed:.0%} |"
