"""The progress bar, for terminals and notebooks."""

import warnings
from typing import Any

from tqdm import TqdmWarning

from hybridopt.engine.engine import Engine
from hybridopt.engine.result_builder import build_intermediate_result

with warnings.catch_warnings(action="ignore", category=TqdmWarning):  # a notebook without widgets gets text
    from tqdm.auto import tqdm


class ProgressBar(tqdm):  # type: ignore[type-arg,unused-ignore]
    """Shows the evaluation count, the best value and the current phase."""

    monitor_interval = 0  # otherwise tqdm leaves a thread running

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        total = None if engine.options.stop_on_convergence else engine.counters.budget
        super().__init__(total=total, initial=engine.counters.evaluation_count, unit=" evals", miniters=1)
        engine.add_listener(self._count_evaluation)

    @property
    def format_dict(self) -> dict[str, Any]:
        """tqdm reads this when it draws the bar, which is far less often than it counts."""
        archive, ranking, parts = self._engine.archive, self._engine.ranking, []
        if ranking.best_index is not None:
            suffix = "" if ranking.has_feasible_point else " (infeasible)"
            fun = build_intermediate_result(self._engine).fun
            best = f"{len(fun)} non-dominated" if self._engine.problem.objectives else f"best {fun:.6g}"
            parts.append(best + suffix)
        if archive.failure_count:
            parts.append(f"{archive.failure_count} failed")
        return {**super().format_dict, "postfix": ", ".join(parts + archive.phases[-1:])}

    def _count_evaluation(self, index: int) -> None:
        self.update()
