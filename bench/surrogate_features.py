"""Compare features of a small sample with features of its surrogate, on BBOB. Needs the `bench` extra.

python bench/surrogate_features.py

The reference is an independent sample of 50·d evaluations. For each feature and dimension, the score is the
rank correlation between an estimate and the reference over the functions and instances.
"""

import argparse
import itertools
import time
from collections import defaultdict

import numpy as np
from scipy.stats import rankdata

from hybridopt.features import SOLVER_SETS, compute, compute_surrogate_features, draw
from hybridopt.features.statistics import compute_correlation
from hybridopt.selectors.property_training.measured_samples import load_bbob_function

POINTS_PER_VARIABLE = (10, 20)


def compute_features(X, y, estimator=compute):
    features = estimator(X, y, sets=SOLVER_SETS, bounds=(0, 1), normalize=True, rng=0)
    # The principal components of X alone do not depend on the function.
    return {name: value for name, value in features.items() if ".costs_" not in name and name[-2:] != "_x"}


def estimate_features(function_id, instance, dimension):
    """Yield the name of each method with its features."""
    evaluate, _ = load_bbob_function(function_id, instance, dimension)
    rng, bounds = np.random.default_rng([function_id, instance, dimension]), [(0, 1)] * dimension
    for method in ("reference", "50·d evaluations"):
        X = draw(bounds, rng=rng)
        yield method, compute_features(X, evaluate(X))
    for size in POINTS_PER_VARIABLE:
        X = draw(bounds, size * dimension, rng=rng)
        y = evaluate(X)
        yield f"{size}·d evaluations", compute_features(X, y)
        yield f"{size}·d evaluations, surrogate", compute_features(X, y, compute_surrogate_features)


def score_feature(estimates, reference):
    """Return the rank correlation, and the median absolute error in interquartile ranges of the reference."""
    is_finite = np.isfinite(estimates) & np.isfinite(reference)
    estimates, reference = estimates[is_finite], reference[is_finite]
    interquartile_range = np.ptp(np.quantile(reference, [0.25, 0.75])) if reference.size else 0
    if interquartile_range == 0:
        return np.nan, np.nan
    error = np.median(np.abs(estimates - reference)) / interquartile_range
    return compute_correlation(rankdata(estimates), rankdata(reference)), error


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 3, 5])
    parser.add_argument("--instances", type=int, default=3)
    arguments = parser.parse_args()
    scores = defaultdict(lambda: defaultdict(list))  # method -> feature set -> (correlation, error) pairs
    for dimension in arguments.dimensions:
        results = defaultdict(list)
        for function_id, instance in itertools.product(range(1, 25), range(1, arguments.instances + 1)):
            for method, features in estimate_features(function_id, instance, dimension):
                results[method].append(features)
        reference = results.pop("reference")
        for (method, rows), name in itertools.product(results.items(), reference[0]):
            columns = (np.array([row[name] for row in table]) for table in (rows, reference))
            with np.errstate(all="ignore"):
                score = score_feature(*columns)
            scores[method][name.split(".")[0]].append(score)
            scores[method]["All"].append(score)
    headings = ["All", *SOLVER_SETS]
    print("Mean rank correlation (median error)\n")
    print(f"| Method | {' | '.join(headings)} |\n|{'---|' * (1 + len(headings))}")
    for method, set_scores in scores.items():
        columns = (np.transpose(set_scores[heading]) for heading in headings)
        cells = (
            f"{np.nanmean(correlations):.2f} ({np.nanmedian(errors):.2f})" for correlations, errors in columns
        )
        print(f"| {method} | {' | '.join(cells)} |")
    print(f"\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
