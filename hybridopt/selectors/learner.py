"""The configuration of selector training, and the scikit-learn estimators that it can name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Self

from hybridopt._utils.typing import FloatArray

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

APPROACHES = ("regression", "pairwise", "classification", "combined")
FEATURE_SELECTION_METHODS = ("forward", "backward", "genetic")

type ParameterRanges = Mapping[str, tuple[float, float]]


class EstimatorSpec(NamedTuple):
    """A named estimator. Its classes are given by name, so that this module does not import scikit-learn."""

    module: str
    regressor: str
    classifier: str
    params: Mapping[str, object]
    tuning_ranges: ParameterRanges


_FOREST_PARAMS = {"max_features": 1 / 3, "min_samples_leaf": 2}
_FOREST_RANGES = {"max_features": (0.05, 1.0), "min_samples_leaf": (1, 32)}

ESTIMATORS = {
    "extra-trees": EstimatorSpec(
        "sklearn.ensemble", "ExtraTreesRegressor", "ExtraTreesClassifier", _FOREST_PARAMS, _FOREST_RANGES
    ),
    "forest": EstimatorSpec(
        "sklearn.ensemble", "RandomForestRegressor", "RandomForestClassifier", _FOREST_PARAMS, _FOREST_RANGES
    ),
    "svm": EstimatorSpec("sklearn.svm", "SVR", "SVC", {}, {"C": (0.03, 300.0), "gamma": (0.001, 30.0)}),
    "linear": EstimatorSpec(
        "sklearn.linear_model", "Ridge", "RidgeClassifier", {}, {"alpha": (0.001, 1000.0)}
    ),
    "mars": EstimatorSpec(
        "hybridopt.selectors.mars",
        "MarsRegressor",
        "MarsClassifier",
        {},
        {"max_degree": (1, 3), "penalty": (0.5, 10.0)},
    ),
}

_INTEGER_MINIMUMS = {
    "trees": 1,
    "max_bytes": 1,
    "portfolio": 1,
    "shortlist": 1,
    "inner_folds": 2,
    "tuning": 0,
    "seed": 0,
}


@dataclass(frozen=True)
class Learner:
    """The procedure that trains a selector. Cross-validation repeats all of it inside each fold.

    Parameters
    ----------
    approach : {"regression", "pairwise", "classification", "combined"}, default "regression"
        What is predicted: each algorithm's relative cost, the cost difference of each pair, the best
        algorithm, or the mean of regression and classification.
    estimator : str or estimator, default "extra-trees"
        A key of `ESTIMATORS`, or a scikit-learn estimator.
    params : mapping, optional
        Hyperparameters that are set on the estimator.
    transform : callable, optional
        Applied to the costs before training, for example `numpy.log`.
    trees : int, default 200
        The number of trees per algorithm score, in a named forest.
    max_bytes : int, default 20_000_000
        The approximate maximum size of the saved selector. It limits the number of leaves.
    portfolio : int, optional
        The maximum number of algorithms to keep, chosen to complement each other.
    feature_selection : {"forward", "backward", "genetic"}, optional
        The search method for a feature subset. Feature costs are part of its loss.
    shortlist : int, default 16
        The number of most important features that feature selection considers.
    tuning : int, default 0
        The number of hyperparameter configurations to evaluate.
    space : mapping of str to (low, high), optional
        The tuning ranges, searched on a log scale. Two ints make an integer range.
    inner_folds : int, default 3
        The number of folds on which feature selection and tuning evaluate a candidate.
    seed : int, default 0
    """

    approach: str = "regression"
    estimator: str | BaseEstimator = "extra-trees"
    params: Mapping[str, object] = field(default_factory=dict)
    transform: Callable[[FloatArray], FloatArray] | None = None
    trees: int = 200
    max_bytes: int = 20_000_000
    portfolio: int | None = None
    feature_selection: str | None = None
    shortlist: int = 16
    tuning: int = 0
    space: ParameterRanges | None = None
    inner_folds: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        allowed_values: dict[str, tuple[str | None, ...]] = {
            "approach": APPROACHES,
            "feature_selection": (None, *FEATURE_SELECTION_METHODS),
        }
        if isinstance(self.estimator, str):
            allowed_values["estimator"] = tuple(ESTIMATORS)
        elif not hasattr(self.estimator, "get_params"):
            raise TypeError(
                f"estimator is {self.estimator!r}, but must be a name or a scikit-learn estimator"
            )
        elif self.approach == "combined":
            raise ValueError("approach 'combined' needs a regressor and a classifier, so a named estimator")
        elif self.tuning and not self.space:
            raise ValueError("tuning a custom estimator needs space={parameter: (low, high), ...}")
        for name, allowed in allowed_values.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, allowed))}")
        for name, minimum in _INTEGER_MINIMUMS.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise ValueError(f"{name} is {value}, but must be at least {minimum}")
        for name, (low, high) in (self.space or {}).items():
            if not 0 < low < high:
                raise ValueError(f"space[{name!r}] is ({low}, {high}), but a log scale needs 0 < low < high")

    @property
    def tuning_ranges(self) -> ParameterRanges:
        """`space`, or the default ranges of the named estimator."""
        return self.space or ESTIMATORS[self.estimator].tuning_ranges

    def limit_trees(self, max_trees: int) -> Self:
        """Return a learner with at most `max_trees` trees of the same size, for fast inner validation."""
        trees = min(max_trees, self.trees)
        return replace(self, trees=trees, max_bytes=max(1, self.max_bytes * trees // self.trees))

    def create_estimator(self, seed: int, tree_count: int, max_leaf_count: int) -> BaseEstimator:
        """Return an unfitted, seeded estimator. `tree_count` and `max_leaf_count` apply to a named forest."""
        from sklearn.base import clone, is_classifier

        needs_classifier = self.approach == "classification"
        if isinstance(self.estimator, str):
            spec = ESTIMATORS[self.estimator]
            class_name = spec.classifier if needs_classifier else spec.regressor
            model = getattr(import_module(spec.module), class_name)(**spec.params)
            if spec.module == "sklearn.ensemble":
                model.set_params(n_estimators=tree_count, max_leaf_nodes=max_leaf_count)
        else:
            model = clone(self.estimator)
            if is_classifier(model) != needs_classifier:
                expected = "classifier" if needs_classifier else "regressor"
                raise ValueError(f"approach {self.approach!r} needs a {expected}, but got {model!r}")
        unseeded = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
        return model.set_params(**dict.fromkeys(unseeded, seed) | dict(self.params))
