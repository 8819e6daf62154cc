"""Small ASlib scenarios for the tests of hybridopt.selectors."""

from dataclasses import replace

import numpy as np

from hybridopt.selectors import (
    Learner,
    Scenario,
    Table,
)

ARFF_HEADER = "@relation r\n@attribute instance_id string\n@attribute repetition numeric\n"


FILES = {
    "description.txt": """
scenario_id: tiny
performance_measures: [time, score]
performance_type: [runtime, solution_quality]
maximize: [no, true]
algorithm_cutoff_time: 1.0e+2
algorithms_deterministic: 007
algorithms_stochastic: [b]
default_steps: [probe]
feature_steps:
  basic: {provides: [size, kind]}
  probe: {provides: depth, requires: basic}
""",
    "algorithm_runs.arff": ARFF_HEADER
    + """@attribute algorithm string
@attribute time numeric
@attribute score numeric
@attribute runstatus {ok , timeout, crash}
@DATA
y,1,007,103,0.2,timeout
x,1,007,10,0.9,ok
x,1,b,20,0.1,ok
x,2,b,40,0.2,ok
x,3,b,1,0.6,crash
y,1,b,30,0.5,ok
y,2,b,100,?,timeout
% a comment
""",
    "feature_values.arff": ARFF_HEADER
    + "@attribute size numeric\n@attribute kind {p,q}\n@attribute depth numeric\n@data\n"
    + "y,1,4,q,?\nx,1,1,p,NaN\nx,2,3,p,7\n",
    "feature_runstatus.arff": ARFF_HEADER
    + "@attribute basic string\n@attribute probe string\n@data\nx,1,ok,ok\ny,1,presolved,unknown\n",
    "feature_costs.arff": ARFF_HEADER
    + "@attribute probe numeric\n@attribute basic numeric\n@data\nx,1,5,2\ny,1,9,3\n",
    "cv.arff": ARFF_HEADER + "@attribute fold numeric\n@data\nx,2,1\ny,2,2\nx,1,2\ny,1,1\n",
}


SMALL_LEARNER = Learner("combined", trees=8)


def create_runtime_scenario(times, features, feature_cost=0.0):
    """A scenario with a cutoff of 100 and two folds."""
    n, k = times.shape
    table = Table(features, np.minimum(times, 100))
    return replace(
        Scenario.from_table(table, "synthetic"),
        status=np.where(times <= 100, "ok", "timeout").reshape(n, k, 1),
        is_runtime=True,
        cutoff=100.0,
        step_costs=np.full((n, 1), feature_cost),
        folds=np.arange(n) % 2,
    )


def create_two_class_scenario(runtime, feature_cost, informative=True):
    """Each of two algorithms solves its own class of instances, and no other."""
    rng = np.random.default_rng(0)
    instance_class = rng.integers(2, size=80)
    feature = instance_class if informative else rng.random(80)
    return create_runtime_scenario(
        np.where(np.eye(2)[instance_class], runtime, np.inf), feature[:, None], feature_cost
    )
