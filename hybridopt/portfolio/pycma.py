"""The CMA-ES of the `cma` package (Hansen, Akimoto and Baudiš 2019), restarted with a growing population."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.cma_distribution import compute_default_population_size
from hybridopt.portfolio.adapters import adapt_ask_tell
from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.context import SolverContext


@dataclass(frozen=True)
class PycmaConstants:
    """The values of IPOP-CMA-ES (Auger and Hansen 2005), with a step size for the unit cube."""

    step_size: float = 0.2
    population_growth: int = 2
    max_growth_count: int = 9
    max_full_covariance_dimension: int = 100  # above it, the covariance matrix is diagonal
    relative_tolerance: float = 1e-12  # within which the values of a generation are flat
    max_flat_generation_count: int = 10


CONSTANTS = PycmaConstants()


class PycmaOptimizer:
    """The package is given ranks, so its absolute tolerances on f and its handling of NaN do not apply."""

    def __init__(self, context: SolverContext) -> None:
        with warnings.catch_warnings(action="ignore"):  # it warns if matplotlib is missing
            import cma

        restart_count = context.memory["restart_count"] = context.memory.get("restart_count", -1) + 1
        growth = CONSTANTS.population_growth ** min(restart_count, CONSTANTS.max_growth_count)
        options = {
            "bounds": [0, 1],
            "popsize": compute_default_population_size(context.d) * growth,
            "CMA_diagonal": context.d > CONSTANTS.max_full_covariance_dimension,
            "maxstd": math.inf,  # a finite limit fails in one dimension
            "tolfun": 0,
            "tolfunhist": 0,
            "tolstagnation": 0,
            # Together these keep it from NumPy's global generator, from files and from standard output.
            "seed": math.nan,
            "randn": lambda *shape: context.rng.standard_normal(shape),
            "verbose": -10,
        }
        mean = context.rng.random(context.d) if restart_count else context.compute_elite_mean()
        self._strategy = cma.CMAEvolutionStrategy(mean.clip(0.0, 1.0), CONSTANTS.step_size, options)
        self._tolerance = max(CONSTANTS.relative_tolerance, context.options.tolerance)
        self._flat_generation_count = 0

    def ask(self) -> list[FloatArray]:
        return self._strategy.ask()

    def tell(self, points: list[FloatArray], values: list[float]) -> None:
        is_flat = not max(values) - min(values) > self._tolerance * abs(min(values))
        self._flat_generation_count = self._flat_generation_count + 1 if is_flat else 0
        ranks = np.argsort(np.argsort(values, kind="stable")) - len(values) * self._strategy.countiter
        self._strategy.tell(points, ranks.astype(float).tolist())

    def stop(self) -> bool:
        return self._flat_generation_count >= CONSTANTS.max_flat_generation_count or bool(
            self._strategy.stop()
        )


SPEC = SolverSpec("pycma", adapt_ask_tell(PycmaOptimizer), is_population_based=True)
