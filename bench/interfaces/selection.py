"""Algorithm selection. Sizes are instances of a synthetic scenario with 50 features and 10 algorithms.

The peer is ASF (`pip install asf`) with its default random forest per algorithm, and scikit-learn for
applying a stored model.
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from case import Case

SIZES = (300, 3000)
CUTOFF = 1000.0
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()
ASF_BASELINES = """
import sys
from asf.scenario.aslib_reader import read_aslib_scenario
runtimes = read_aslib_scenario(sys.argv[1])[1]
print(runtimes.mean().min(), runtimes.min(axis=1).mean())
"""


def create_table(instance_count, feature_count=50, algorithm_count=10):
    """Log runtimes depend on five latent factors, which the features mix with noise."""
    from hybridopt.selectors import Table

    rng = np.random.default_rng(0)
    latent_factors = rng.normal(size=(instance_count, 5))
    features = np.exp(
        latent_factors @ rng.normal(size=(5, feature_count))
        + rng.normal(size=(instance_count, feature_count))
    )
    log_runtimes = (
        6
        + 2 * latent_factors[:, :1]
        + np.tanh(latent_factors @ rng.normal(size=(5, algorithm_count))) * 2
        + rng.normal(size=(instance_count, algorithm_count))
    )
    return Table(features, np.minimum(np.exp(log_runtimes), CUTOFF))


def create_scenario(instance_count, feature_count=50, algorithm_count=10):
    from hybridopt.selectors import Scenario

    scenario = Scenario.from_table(
        create_table(instance_count, feature_count, algorithm_count), "synthetic", measure="runtime"
    )
    status = np.where(scenario.values < CUTOFF, "ok", "timeout")
    return replace(
        scenario, status=status, is_runtime=True, cutoff=CUTOFF, step_costs=np.ones((instance_count, 1))
    )


def write_scenario_directory(instance_count):
    from hybridopt.selectors import write_scenario

    write_scenario(create_scenario(instance_count), TEMPORARY_DIRECTORY.name)
    return TEMPORARY_DIRECTORY.name


def prepare_command(arguments, instance_count):
    return partial(
        subprocess.run,
        [sys.executable, *arguments, write_scenario_directory(instance_count)],
        check=True,
        capture_output=True,
    )


def prepare_write_scenario(instance_count):
    from hybridopt.selectors import write_scenario

    return partial(write_scenario, create_scenario(instance_count), TEMPORARY_DIRECTORY.name)


def prepare_learn(instance_count):
    from hybridopt.selectors import learn

    return partial(learn, create_table(instance_count))


def prepare_asf_fit(instance_count):
    import pandas as pd
    from asf.selectors import PerformanceModel

    data = create_table(instance_count)
    features, costs = pd.DataFrame(data.features, columns=data.feature_names), pd.DataFrame(data.costs)
    return partial(PerformanceModel(budget=CUTOFF).fit, features, costs.add_prefix("algorithm"))


def prepare_choose(instance_count):
    from hybridopt.selectors import Selector, learn

    data, path = create_table(instance_count), Path(TEMPORARY_DIRECTORY.name, "selector.npz")
    learn(data).selector().save(path)
    rows = [dict(zip(data.feature_names, row, strict=True)) for row in data.features[:100]]
    Selector.load(path).choose(rows[0])  # completes the imports
    return lambda: list(map(Selector.load(path).choose, rows))


def prepare_sklearn_predict(instance_count):
    import joblib

    from hybridopt.selectors import learn

    data, path = create_table(instance_count), Path(TEMPORARY_DIRECTORY.name, "model.joblib")
    joblib.dump(learn(data).submodels[0].estimator, path)
    return lambda: list(map(joblib.load(path).predict, data.features[:100, None]))


SELECT = ["-m", "hybridopt", "select"]
HAS_ASF = find_spec("asf") is not None
CASES = [
    Case(
        "hybridopt select --baselines",
        "ASF script",
        SIZES,
        partial(prepare_command, [*SELECT, "--baselines"]),
        partial(prepare_command, ["-c", ASF_BASELINES]) if HAS_ASF else None,
    ),
    Case(
        "selectors.learn",
        "ASF PerformanceModel",
        (100, 1000),
        prepare_learn,
        prepare_asf_fit if HAS_ASF else None,
    ),
    Case(
        "Selector.load, then 100 choices",
        "joblib and scikit-learn",
        SIZES,
        prepare_choose,
        prepare_sklearn_predict,
    ),
    Case("write_scenario", "", SIZES, prepare_write_scenario),
]
