"""Ablations of the pretrained selector, by whole runs on problems whose family was held out of training."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from hybridopt._models.selector import Selector
from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt._utils.typing import FloatArray
from hybridopt.core.requests import Requests
from hybridopt.scheduling.allocators import FALLBACK_ARM, SingleSolverAllocator, compute_weights
from hybridopt.scheduling.arms import get_default_weights, get_solver_name
from hybridopt.selectors.portfolio_training.forkable_run import (
    Allocation,
    ForkableRun,
    compute_log_cost,
)
from hybridopt.selectors.portfolio_training.pretraining import (
    ELA_PREFIXES,
    FOLD_COUNT,
    PRETRAINING_LEARNER,
    PretrainingData,
    drop_features,
)
from hybridopt.selectors.portfolio_training.training_problems import create_training_problem, get_variant
from hybridopt.selectors.validation import learn

REPEAT_COUNT = 2  # continuations of one probe and design
SINGLE_ARM_SUFFIX = " alone"
DEFAULT_WEIGHTS_SCHEDULE = "default weights"

type LogCosts = dict[str, list[float]]  # by schedule, one per repeat


def run_ablations(
    data: PretrainingData, seeds: Iterable[int], cache_directory: Path, jobs: int
) -> dict[int, LogCosts]:
    """Run every schedule on these problems."""
    folds = data.table.assign_folds(FOLD_COUNT)
    fold_by_family = dict(zip(data.table.groups.tolist(), folds.tolist(), strict=True))
    tables = {"all": data.table, "no-ela": drop_features(data.table, ELA_PREFIXES)}
    cache_directory.mkdir(parents=True, exist_ok=True)
    tasks = {}
    for seed in seeds:
        fold = fold_by_family.get(data.families[seed], 0)  # a family without rows is in no training set
        paths = [cache_directory / f"{name}-{fold}.npz" for name in tables]
        for path, table in zip(paths, tables.values(), strict=True):
            if not path.exists():
                learn(table.select_rows(folds != fold), PRETRAINING_LEARNER).selector().save(path)
        tasks[str(seed)] = partial(
            _measure_schedules, seed, data.compute_targets(seed), data.table.algorithms, *paths
        )
    results = run_cached_tasks(tasks, cache_directory, {"arms": list(data.table.algorithms)}, jobs)
    return dict(zip(map(int, tasks), results, strict=True))


@np.errstate(all="ignore")
def _measure_schedules(
    seed: int, targets: FloatArray, arms: Sequence[str], selector_path: Path, no_ela_path: Path
) -> LogCosts:
    problem, selector = create_training_problem(seed), Selector.load(selector_path)
    has_constraints = bool(problem.constraints)
    create_run = partial(ForkableRun, problem, [seed, 1], targets[-1])

    def measure_continuations(run: ForkableRun, allocation: Allocation, hidden_count: int = 0) -> list[float]:
        """`hidden_count` evaluations are charged after `run`, although they are not in its archive."""
        log_costs = []
        for repeat in range(REPEAT_COUNT):
            forked = run.fork(allocation)
            forked.scheduler.state.rng = np.random.default_rng([seed, 2, repeat])
            best_values = forked.run_searches().best_values
            best_values = np.insert(
                best_values, run.best_values.size, run.best_values[-1:].repeat(hidden_count)
            )
            log_costs.append(compute_log_cost(best_values, targets, problem.budget))
        return log_costs

    initial, unprobed = create_run().run_initial_phases(), create_run()
    # With a named solver, the probe runs no local search.
    unprobed.scheduler = unprobed.scheduler.clone(SingleSolverAllocator(FALLBACK_ARM))
    results = {"no probe": measure_continuations(unprobed.run_initial_phases(), selector)}
    allocations: dict[str, Allocation] = {
        DEFAULT_WEIGHTS_SCHEDULE: get_default_weights(has_constraints=has_constraints),
        "selector": selector,
        "no ELA features": Selector.load(no_ela_path),
    }
    if initial.is_finished:
        names = [arm + SINGLE_ARM_SUFFIX for arm in arms]
        names += [*allocations, "no re-selection", "no reuse of the design"]
        return results | dict.fromkeys(names, measure_continuations(initial, selector))

    scores = selector.scores(initial.scheduler.compute_features())
    allocations["no re-selection"] = compute_weights(
        dict(zip(selector.algorithms, scores, strict=True)), has_constraints
    )
    applicable_arms = filter(initial.scheduler.is_arm_applicable, arms)
    by_arm = {arm: measure_continuations(initial, {arm: 1.0}) for arm in applicable_arms}
    for arm in arms:
        results[arm + SINGLE_ARM_SUFFIX] = (
            by_arm.get(arm) or by_arm.get(get_solver_name(arm)) or by_arm[FALLBACK_ARM]
        )
    results |= {name: measure_continuations(initial, allocation) for name, allocation in allocations.items()}
    design_size = len(initial.scheduler.state.sample_indices)
    without_design = create_run()
    hidden_count = _run_probe_without_design(without_design, initial.scheduler.features, design_size)
    return results | {"no reuse of the design": measure_continuations(without_design, selector, hidden_count)}


def _run_probe_without_design(run: ForkableRun, features: dict[str, float], design_size: int) -> int:
    """Run the probe and the early restarts, with the features and the cost of the design but not its rest.

    Return the number of evaluations that were charged without being made.
    """
    state, request_points = run.scheduler.state, run.scheduler._design.request_points

    def request_first_points(max_size: float = math.inf) -> Requests[None]:
        return request_points(max_size if max_size < design_size else 0)

    run.scheduler._design.request_points = request_first_points  # type: ignore[method-assign]
    run.run_initial_phases().scheduler.compute_features()
    run.scheduler._features = features
    hidden_count = max(design_size - len(state.sample_indices), 0)
    state.counters.dispatched_count += hidden_count
    return hidden_count


def format_ablations(results: Mapping[int, LogCosts]) -> Iterator[str]:
    """Yield the lines of a Markdown table of each schedule's cost relative to the selector, lowest first.

    The best fixed schedule is chosen separately for each variant of the problems.
    """
    rows, variants = list(results.values()), np.array([get_variant(seed) for seed in results])
    costs = {name: np.array([row[name] for row in rows]) for name in rows[0]}  # (problems, repeats)
    fixed_names = [name for name in costs if name.endswith(SINGLE_ARM_SUFFIX)] + [DEFAULT_WEIGHTS_SCHEDULE]
    fixed_costs = np.stack([costs[name] for name in fixed_names])
    best_fixed_costs = costs["best fixed schedule"] = np.empty_like(costs["selector"])
    for variant in set(variants):
        variant_costs = fixed_costs[:, variants == variant]
        best_fixed_costs[variants == variant] = variant_costs[variant_costs.mean(axis=(1, 2)).argmin()]
    # The minimum per run also selects favourable noise. A choice by the other repeat does not.
    other_choices = fixed_costs[..., ::-1].argmin(axis=0)
    costs["best choice by another run"] = np.take_along_axis(fixed_costs, other_choices[None], 0)[0]
    costs["virtual best"] = fixed_costs.min(axis=0)
    gap = (best_fixed_costs - costs["virtual best"]).mean()
    yield "| Schedule | Evaluations, over the selector's | Gap closed |"
    yield "|---|---|---|"
    for name in sorted(costs, key=lambda name: costs[name].mean()):
        log_ratios = (costs[name] - costs["selector"]).mean(axis=1)
        standard_error = log_ratios.std() / math.sqrt(log_ratios.size)
        gap_closed = f"{(best_fixed_costs - costs[name]).mean() / gap:.0%}" if gap else ""
        yield f"| {name} | {math.exp(log_ratios.mean()):.3f} ± {standard_error:.3f} | {gap_closed} |"
