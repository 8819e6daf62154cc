"""Evaluation of a scenario: its baselines, and a cross-validated selector with all costs included."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.selectors.learner import Learner
from hybridopt.selectors.performance import FeaturePipeline, Performance
from hybridopt.selectors.scenario import Scenario
from hybridopt.selectors.table import compute_gap_closed

if TYPE_CHECKING:
    from hybridopt.selectors.simulation import SimulationResult

DEFAULT_APPROACH = "combined"
#: Training time is proportional to trees x instances x features x (algorithms + 20). About one minute:
MAX_TRAINING_COST = 400_000_000
MIN_TREE_COUNT, MAX_TREE_COUNT = 20, 400
STANDARD_LEARNERS = (
    ("classification", "forest"),
    ("classification", "svm"),
    ("regression", "forest"),
    ("regression", "linear"),
    ("regression", "mars"),
)
MAX_STANDARD_TREE_COUNT = 100


class ResultSummary(TypedDict):
    """The means over all instances for one selector or baseline."""

    value: float
    solved: float
    misclassification_penalty: float
    gap_closed: float | None  # None for a baseline, and if there is no gap


class StudySummary(TypedDict):
    """The JSON-serializable figures of a study. Those of the selector are None if none was trained."""

    scenario: str
    instances: int
    algorithms: int
    metric: str
    maximize: bool
    sbs: float
    vbs: float
    selector: float | None
    gap_closed: float | None
    sbs_algorithm: str
    solved: dict[str, float | None]  # by "sbs", "vbs" and "selector"
    misclassification_penalty: dict[str, float | None]  # by "sbs" and "selector"
    learners: dict[str, ResultSummary]  # empty without `compare_learners`


@dataclass(frozen=True, eq=False)
class Study:
    """Results in the units of `metric`. The baselines are chosen in hindsight, without feature costs."""

    scenario: Scenario
    metric: str
    values: FloatArray  # (n, k) of each algorithm as the only one
    solved: FloatArray  # (n, k) success probabilities
    misclassification_penalties: FloatArray  # (n, k)
    selection: SimulationResult | None = None
    comparison: Mapping[str, SimulationResult] = field(default_factory=dict)  # of the standard learners

    @property
    def costs(self) -> FloatArray:
        """`values`, negated if the metric is maximized."""
        return -self.values if self.scenario.maximize else self.values

    @property
    def single_best_index(self) -> int:
        """The index of the algorithm with the lowest mean cost."""
        return int(self.costs.mean(axis=0).argmin())

    @property
    def virtual_best_values(self) -> FloatArray:
        """The best value (n,) on each instance."""
        return self.values[np.arange(len(self.values)), self.costs.argmin(axis=1)]

    def summary(self) -> StudySummary:
        """Return the mean results of the baselines, the selector and the standard learners, as a dict."""
        single_best = self._summarize_single_best()
        selector = self._summarize_selection(self.selection) if self.selection else None
        return {
            "scenario": self.scenario.name,
            "instances": len(self.scenario.instances),
            "algorithms": len(self.scenario.algorithms),
            "metric": self.metric,
            "maximize": self.scenario.maximize,
            "sbs": single_best["value"],
            "vbs": float(self.virtual_best_values.mean()),
            "selector": selector["value"] if selector else None,
            "gap_closed": selector["gap_closed"] if selector else None,
            "sbs_algorithm": self.scenario.algorithms[self.single_best_index],
            "solved": {
                "sbs": single_best["solved"],
                "vbs": self._summarize_virtual_best()["solved"],
                "selector": selector["solved"] if selector else None,
            },
            "misclassification_penalty": {
                "sbs": single_best["misclassification_penalty"],
                "selector": selector["misclassification_penalty"] if selector else None,
            },
            "learners": {name: self._summarize_selection(result) for name, result in self.comparison.items()},
        }

    def format_rows(self, *, with_penalty: bool = False) -> list[list[str]]:
        """Return a header and a row each for the single best, the selector and the virtual best."""
        summaries = {"single best": self._summarize_single_best()}
        if self.selection:
            summaries["selector"] = self._summarize_selection(self.selection)
        rows = self._format_summaries(
            summaries | {"virtual best": self._summarize_virtual_best()}, with_penalty
        )
        rows[1][-1] = self.scenario.algorithms[self.single_best_index]
        return rows

    def format_comparison_rows(self) -> list[list[str]]:
        """Return a header and a row for each standard learner."""
        return self._format_summaries(self.summary()["learners"], with_penalty=True)

    def _format_summaries(
        self, summaries: Mapping[str, ResultSummary], with_penalty: bool
    ) -> list[list[str]]:
        rows = [["", self.metric, "solved", *(["MCP"] if with_penalty else []), ""]]
        for label, summary in summaries.items():
            penalty = [f"{summary['misclassification_penalty']:.5g}"] if with_penalty else []
            note = "" if summary["gap_closed"] is None else f"{summary['gap_closed']:z.1%} of the gap closed"
            rows.append([label, f"{summary['value']:.7g}", f"{summary['solved']:.1%}", *penalty, note])
        return rows

    def _summarize_single_best(self) -> ResultSummary:
        index = self.single_best_index
        return _summarize(
            self.values[:, index], self.solved[:, index], self.misclassification_penalties[:, index]
        )

    def _summarize_virtual_best(self) -> ResultSummary:
        return _summarize(self.virtual_best_values, self.solved.max(axis=1), np.zeros(1))

    def _summarize_selection(self, selection: SimulationResult) -> ResultSummary:
        penalties = self.misclassification_penalties[np.arange(len(self.values)), selection.choices]
        summary = _summarize(selection.values, selection.solved, penalties)
        sbs, vbs = self._summarize_single_best()["value"], self._summarize_virtual_best()["value"]
        summary["gap_closed"] = None if sbs == vbs else compute_gap_closed(sbs, vbs, summary["value"])
        return summary


def _summarize(values: FloatArray, solved: FloatArray, penalties: FloatArray) -> ResultSummary:
    return {
        "value": float(values.mean()),
        "solved": float(solved.mean()),
        "misclassification_penalty": float(penalties.mean()),
        "gap_closed": None,
    }


def evaluate(
    scenario: Scenario,
    learner: Learner | None = None,
    *,
    baselines: bool = False,
    compare_learners: bool = False,
    steps: Sequence[str] | None = None,
    metric: str | None = None,
    repetitions: str | None = None,
    presolve: bool = True,
    backups: bool = True,
    workers: int = 1,
    progress: bool = False,
) -> Study:
    """Cross-validate a selector on a scenario's folds, or on ten random folds if it has none.

    Parameters
    ----------
    scenario : Scenario
    learner : Learner, optional
        By default the combined approach, with 20 to 400 trees depending on the scenario's size.
    baselines : bool, default False
        Do not train `learner`. The single best and the virtual best solver are always computed.
    compare_learners : bool, default False
        Also validate each of `STANDARD_LEARNERS`, without presolvers or backups.
    steps : sequence of str, optional
        The feature steps to use instead of the scenario's default ones.
    metric : {"par10", "relative-ert"}, optional
        For runtimes only. The default is "par10".
    repetitions : {"median", "mean"}, optional
        The aggregation of repeated runs. The default is "median" for PAR10 and "mean" for a solution quality.
    presolve : bool, default True
        Under PAR10, whether short runs of other algorithms may precede the features.
    backups : bool, default True
        Under PAR10, whether short runs of other algorithms may follow the selected one.
    workers : int, default 1
        The number of processes, or -1 for one per core.
    progress : bool, default False
        Whether to show a progress bar on a terminal.

    Returns
    -------
    Study
    """
    performance = Performance.from_scenario(scenario, metric, repetitions)
    costs, solved = performance.evaluate_algorithms()
    penalties = performance.compute_misclassification_penalties(costs, solved)
    study = Study(scenario, performance.metric, performance.sign * costs, solved, penalties)
    if baselines and not compare_learners:
        return study
    learner = learner or Learner(DEFAULT_APPROACH, trees=choose_tree_count(scenario))
    if performance.is_runtime and learner.transform is None:
        # Raw penalties would dominate the differences of solved runs; logs would understate a timeout.
        learner = replace(learner, transform=np.sqrt)
    pipeline = FeaturePipeline.from_scenario(scenario, steps)
    from hybridopt.selectors.simulation import Simulation  # imports scikit-learn

    if not baselines:
        has_cutoff = bool(np.isfinite(performance.cutoff))
        simulation = Simulation(
            performance, pipeline, learner, presolve and has_cutoff, backups and has_cutoff
        )
        study = replace(study, selection=simulation.run_folds(scenario, workers, progress))
    comparison = {}
    for approach, estimator in STANDARD_LEARNERS if compare_learners else ():
        trees = min(learner.trees, MAX_STANDARD_TREE_COUNT)
        standard = Learner(approach, estimator, transform=learner.transform, trees=trees, seed=learner.seed)
        simulation = Simulation(performance, pipeline, standard, use_presolvers=False, use_backups=False)
        comparison[f"{approach}, {estimator}"] = simulation.run_folds(scenario, workers, progress)
    return replace(study, comparison=comparison)


def choose_tree_count(scenario: Scenario) -> int:
    """Return the default number of trees, which is lower for a large scenario to bound the training time."""
    feature_count = sum(len(scenario.steps[name].provides) for name in scenario.default_steps)
    cost_per_tree = len(scenario.instances) * feature_count * (len(scenario.algorithms) + 20)
    return int(np.clip(MAX_TRAINING_COST // max(cost_per_tree, 1), MIN_TREE_COUNT, MAX_TREE_COUNT))
