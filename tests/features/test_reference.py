"""Agreement with the R package flacco. test_corrections.py covers the intentional differences."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from hybridopt.features import SETS, compute
from hybridopt.features.barrier_tree import build_tree
from hybridopt.features.computation import make_sample
from hybridopt.features.distribution import estimate_bandwidth
from hybridopt.features.markov_chain import MarkovChain
from hybridopt.features.pairwise import build_nearest_neighbor_tour

REFERENCE_DIRECTORY = Path(__file__).with_name("flacco")
FUNCTIONS = {  # x has a row per variable
    "ackley_d3": lambda x: (
        20 + np.e - 20 * np.exp(-0.2 * np.sqrt(sum(x**2) / 3)) - np.exp(sum(np.cos(2 * np.pi * x)) / 3)
    ),
    "ellipsoid_d10": lambda x: np.logspace(0, 2, 10) @ (x - 1) ** 2,
    "rastrigin_d2_sparse": lambda x: 20 + sum(x**2 - 10 * np.cos(2 * np.pi * x)),
    "rosenbrock_d5": lambda x: sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
    "sphere_d2": lambda x: (x[0] - 1) ** 2 + (x[1] + 2) ** 2 + 3,
    "step_d2_ties": lambda x: np.floor(abs(x[0] - 0.5)) + np.floor(abs(abs(x[1]) - 2.5)),
    "styblinski_d3_grid": lambda x: sum(x**4 - 16 * x**2 + 5 * x) / 2,
    "waves_d2_grid": lambda x: (
        np.sin(2 * x[0]) * np.cos(1.5 * x[1]) + 0.03 * (x[0] - 1) ** 2 + 0.05 * x[1] ** 2 + 0.04 * x[0]
    ),
}
CORRECTED = r"cm_conv\.con|bt\.\w+\.basin_range|ela_curv\.costs"
parametrize_cases = pytest.mark.parametrize("case", FUNCTIONS)


@cache
def load_case(case):
    reference = json.loads((REFERENCE_DIRECTORY / f"{case}.json").read_text())
    table = np.loadtxt(REFERENCE_DIRECTORY / f"{case}.csv", delimiter=",", skiprows=1)
    grid = {"bounds": np.transpose([reference["lower"], reference["upper"]]), "blocks": reference["blocks"]}
    return table[:, :-1], table[:, -1], grid, reference


@cache
def compute_case(case):
    X, y, grid, reference = load_case(case)
    controls = reference["controls"] | {"ic.nn.start": 0, "ela_local.local_searches": 100}
    options = {"fun": lambda points: FUNCTIONS[case](points.T), "vectorized": True, "controls": controls}
    return compute(X, y, sets=SETS, rng=0, **grid, **options)


def convert_nulls(values):
    return {name: float("nan" if value is None else value) for name, value in values.items()}


@parametrize_cases
def test_deterministic_features_match_flacco(case):
    corrected = CORRECTED + r"|nbc\.[nd]" * (case == "step_d2_ties")  # its best points form a plateau
    for name, value in convert_nulls(load_case(case)[3]["exact"]).items():
        if not re.match(corrected, name):
            tolerance = 1e-5 if name.startswith("ela_curv") else 1e-8
            assert compute_case(case)[name] == pytest.approx(value, rel=tolerance, abs=1e-11, nan_ok=True), (
                name
            )


@parametrize_cases
def test_random_features_lie_within_four_sd(case):
    for name, (mean, sd) in load_case(case)[3]["random"].items():
        margin = 4 * float(sd or 0) + (0.02 if name.startswith("ela_level") else 0.002)
        assert compute_case(case)[name] == pytest.approx(
            float("nan" if mean is None else mean), abs=margin, nan_ok=True
        ), name


@parametrize_cases
def test_numerically_sensitive_features_match_approximately(case):
    sensitive = convert_nulls(load_case(case)[3]["fragile"])
    for name, tolerance in (("ela_curv.hessian_cond.med", 0.02), ("ela_local.fun_evals.mean", 0.3)):
        assert compute_case(case)[name] == pytest.approx(sensitive[name], rel=tolerance, nan_ok=True), name


def test_feature_names_match_flacco():
    reference = load_case("waves_d2_grid")[3]
    runtime_names = {name for name in compute_case("waves_d2_grid") if name.endswith("costs_runtime")}

    assert compute_case("waves_d2_grid").keys() - runtime_names == {
        *reference["exact"],
        *reference["fragile"],
        *reference["random"],
    }
    assert len(runtime_names) == 21 and len(compute_case("waves_d2_grid")) == 343


@parametrize_cases
def test_intermediate_results_match_flacco(case):
    X, y, grid, reference = load_case(case)
    extras = reference["extras"]

    assert estimate_bandwidth(y) * np.ptp(y) == pytest.approx(extras["sj_bandwidth"], rel=0.01)
    assert (build_nearest_neighbor_tour(X, 0) + 1).tolist() == extras["ic_tour"]
    for approach, tree in extras.get("barrier_tree", {}).items():
        chain = MarkovChain.from_sample(make_sample(X, y, **grid), approach)
        assert (chain.attractors + 1).tolist() == sorted(tree["attractors"])
        assert build_tree(chain).levels[0] == [tree["root"] - 1]
        edges = {(child + 1, parent + 1) for child, parent in build_tree(chain).parents.items()}
        assert edges >= set(zip(tree["nodes"], tree["parents"], strict=True))


@pytest.mark.parametrize("case", ["sphere_d2", "ackley_d3"])
def test_leave_one_out_level_sets_match_flacco(case):
    X, y, _, reference = load_case(case)
    controls = {"ela_level.resample_method": "LOO", "ela_level.classif_methods": ["lda", "qda"]}
    features, expected = (
        compute(X, y, sets="ela_level", controls=controls),
        reference["extras"]["ela_level_leave_one_out"],
    )

    assert {name: features[name] for name in expected} == pytest.approx(expected)


def test_flacco_cut_function_reproduces_its_optimum_count():
    X, y, grid, reference = load_case("ackley_d3")
    controls = {"ela_local.clust_cut_function": lambda heights: np.quantile(heights, 0.1)}
    features = compute(X, y, sets="ela_local", fun=FUNCTIONS["ackley_d3"], controls=controls, rng=0, **grid)

    assert features["ela_local.n_loc_opt.abs"] == reference["fragile"]["ela_local.n_loc_opt.abs"]
