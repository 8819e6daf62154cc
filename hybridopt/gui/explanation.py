"""The selector's choice in words: descriptions replace the stored names of solvers and features."""

import re

SOLVER_DESCRIPTIONS = {
    "bfgs": "quasi-Newton search with restarts",
    "cma": "CMA-ES",
    "mlsl": "multi-level single linkage",
    "de": "differential evolution",
    "step": "line search along each axis",
    "tr": "trust-region searches on a smoothing model",
    "funnel": "quadratic fits to local minima",
    "rsm": "quadratic response surfaces",
    "gp": "Bayesian optimization",
    "blocks": "separate searches on groups of variables",
}
# Keyed by a prefix of the stored name. The longest matching prefix applies.
FEATURE_DESCRIPTIONS = {
    "basin.": "the shape of the first local search's basin",
    "budget.": "the remaining budget",
    "constraints.active": "the number of active constraints at the best point",
    "constraints.feasible": "the feasible fraction of the sample",
    "design.": "the distribution of the sample's values",
    "design.best_": "the position of the best point in the sample",
    "design.best_distance_cor": "how the value grows with the distance from the best point",
    "design.best_lead": "the gap between the best value and the sample's values",
    "design.best_on_edge": "the fraction of the best point's coordinates at a bound",
    "design.decades": "the orders of magnitude that the values span",
    "design.failed": "the fraction of failed evaluations",
    "design.log": "whether logarithmic variables fit better",
    "design.ties": "the fraction of equal values",
    "dimension": "the number of variables",
    "disp.": "how closely the best points lie together",
    "ela_distr.kurtosis": "the tail weight of the distribution of values",
    "ela_distr.number_of_peaks": "the number of modes in the distribution of values",
    "ela_distr.skewness": "the skewness of the values",
    "ela_meta.lin": "how well a linear model fits",
    "ela_meta.lin_simple.coef": "the slopes of a linear model",
    "ela_meta.lin_simple.intercept": "the intercept of a linear model",
    "ela_meta.lin_w_interact": "how well a linear model with interactions fits",
    "ela_meta.quad_simple": "how well a separable quadratic model fits",
    "ela_meta.quad_simple.cond": "the conditioning of a quadratic model",
    "ela_meta.quad_w_interact": "how well a quadratic model with interactions fits",
    "ic.": "the ruggedness of the landscape",
    "ic.eps": "the steepness of the slopes between neighbouring points",
    "integers.fraction": "the fraction of integer variables",
    "integers.values": "the number of values that an integer can take",
    "landscape.funnel": "the probability of a single funnel",
    "landscape.multimodal": "the probability of several local minima",
    "landscape.separable": "the probability that the variables are separable",
    "landscape.structured": "the probability of a global trend",
    "nbc.": "the distances from each point to its nearest better point",
    "noise.level": "the size of the noise",
    "pca.": "the principal components of the sample",
    "probe.": "the course of the first local search",
    "probe.anisotropy": "the conditioning at the end of the first local search",
    "probe.interaction": "the measured interaction between variables",
    "progress.": "the progress of the searches so far",
    "smoothing.": "the ruggedness that the first trust-region search measured",
    "verify.": "the improvements that the test of the best point found",
} | {
    f"{solver}.": f"the results of {description} so far"
    for solver, description in SOLVER_DESCRIPTIONS.items()
}
# `dimension` is the only stored name without a dot. It is also an ordinary word, which "the" precedes.
FEATURE_NAME = re.compile(r"\b[a-z_]+(?::\w+)?(?:\.\w+)+|(?<!the )\bdimension\b")


def explain_choice(solver: str, reason: str) -> str:
    """Return `solver` and `reason`, as `recommend` and `Result` give them, with descriptions for names."""
    reason = FEATURE_NAME.sub(lambda match: describe_feature(match[0]), reason)
    for description in set(FEATURE_DESCRIPTIONS.values()):  # two features can have the same description
        reason = reason.replace(f"{description} and {description}", description)
    name = f"{SOLVER_DESCRIPTIONS[solver]} ({solver})" if solver in SOLVER_DESCRIPTIONS else solver
    return f"{name}: {reason}" if name else reason


def describe_feature(name: str) -> str:
    """Return the description of a stored feature name, or the name if it has none."""
    key = re.sub(r":\w+", "", name)  # cma:other.wasted is a feature of cma
    prefixes = [prefix for prefix in FEATURE_DESCRIPTIONS if key.startswith(prefix)]
    return FEATURE_DESCRIPTIONS[max(prefixes, key=len)] if prefixes else name
