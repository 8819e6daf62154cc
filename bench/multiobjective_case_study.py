"""Cluster the ZDT and DTLZ problems by their landscape features, as in section 3.2 of Kerschke's thesis.

Each problem has 3 variables and 2 objectives. A feature is the ratio of its values for the two objectives,
as the median over three samples. The problems are those of pymoo: pip install pymoo.
"""

import argparse
from pathlib import Path

import numpy as np
from pymoo.problems import get_problem
from scipy.cluster.hierarchy import dendrogram, fcluster, linkage

from hybridopt import features
from hybridopt.features import plots

PROBLEM_NAMES = [
    *(f"DTLZ{number}" for number in range(1, 8)),
    *(f"ZDT{number}" for number in (1, 2, 3, 4, 6)),
]
FEATURE_SETS = "basic ela_distr ela_meta nbc disp ic pca cm_angle cm_grad cm_conv limo".split()  # noqa: SIM905
VARIABLE_COUNT, POINT_COUNT, BLOCK_COUNT, SAMPLE_COUNT = 3, 300, 3, 3

# The thesis is undecided whether DTLZ1 belongs to its cluster.
THESIS_CLUSTERS = [
    ["DTLZ1", "DTLZ2", "DTLZ3", "DTLZ5", "DTLZ6"],
    ["DTLZ4"],
    ["DTLZ7", "ZDT1", "ZDT2", "ZDT3"],
    ["ZDT4"],
    ["ZDT6"],
]
THESIS_EXPLAINED_VARIANCE = 0.636  # of two principal components


def compute_ratio_features(name: str, seeds: range) -> dict[str, float]:
    """Return the median over the seeds of each feature's ratio between the objectives."""
    options = {"n_obj": 2} if name.startswith("DTLZ") else {}
    problem = get_problem(name.lower(), n_var=VARIABLE_COUNT, **options)
    bounds, rows = np.column_stack(problem.bounds()), []
    for seed in seeds:
        X = features.draw(bounds, POINT_COUNT, rng=seed)
        y = problem.evaluate(X)
        rows.append(features.compute(X, y, sets=FEATURE_SETS, bounds=bounds, blocks=BLOCK_COUNT, rng=seed))
    return {key: float(np.median([row[key] for row in rows])) for key in rows[0] if key.startswith("f1/f2.")}


def run_study(seeds: range, plot_path: Path | None = None) -> tuple[list[list[str]], float, int]:
    """Return the Ward clusters, the variance that two principal components explain, and the feature count."""
    problems = {name: compute_ratio_features(name, seeds) for name in PROBLEM_NAMES}
    _, feature_names, table = plots.standardize_features(problems)
    tree = linkage(table, "ward")
    labels = fcluster(tree, len(THESIS_CLUSTERS), "maxclust")
    clusters = [np.array(PROBLEM_NAMES)[labels == label].tolist() for label in np.unique(labels)]
    variances = np.linalg.svd(table, compute_uv=False) ** 2
    if plot_path:
        from matplotlib.figure import Figure

        figure = Figure((12, 4.5), layout="constrained")
        tree_axes, map_axes = figure.subplots(1, 2)
        dendrogram(tree, labels=PROBLEM_NAMES, orientation="right", color_threshold=tree[-4, 2], ax=tree_axes)
        tree_axes.set_xlabel("Ward distance")
        plots.pca_map(problems, ax=map_axes).savefig(plot_path, dpi=80)
    return sorted(clusters), variances[:2].sum() / variances.sum(), len(feature_names)


def format_clusters(clusters: list[list[str]]) -> str:
    return " | ".join(" ".join(cluster) for cluster in clusters)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1, help="studies on disjoint seeds (default: 1)")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the first study's dendrogram and PCA map"
    )
    args = parser.parse_args()
    print(f"{'':<12}{'features':>9}{'variance':>10}  clusters")
    print(f"{'thesis':<21}{THESIS_EXPLAINED_VARIANCE:>10.1%}  {format_clusters(THESIS_CLUSTERS)}")
    match_count = 0
    for index in range(args.repeats):
        seeds = range(index * SAMPLE_COUNT, (index + 1) * SAMPLE_COUNT)
        clusters, explained_variance, feature_count = run_study(seeds, None if index else args.plot)
        match_count += clusters == THESIS_CLUSTERS
        label = f"seeds {seeds[0]}-{seeds[-1]}"
        print(f"{label:<12}{feature_count:>9}{explained_variance:>10.1%}  {format_clusters(clusters)}")
    print(f"{match_count} of {args.repeats} studies give the thesis's clusters")


if __name__ == "__main__":
    main()
