"""Tuning: ask/tell, named spaces, pruning, importances, workers, checkpoints and `hybridopt run`.

The functions have negligible cost, so the times are the optimizers' overhead. Sizes count evaluations.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from case import Case

BOUNDS = [(-5.0, 5.0)] * 10
STEP_COUNT = 27  # of a learning curve


def evaluate_multimodal(x):
    z = np.asarray(x) - 1.0
    return float(z @ z + z.sum() ** 2 - 3 * np.cos(3 * z).sum())


def evaluate_parameters(p):
    penalty = (p["kernel"] == "poly") * (1 + abs(p.get("degree", 3) - 3))
    return (np.log10(p["C"]) - 1) ** 2 + abs(p["depth"] - 4) + penalty + np.sin(9 * p["mix"])


def iterate_learning_curve(p):
    value = evaluate_parameters(p)
    for step in range(1, STEP_COUNT + 1):
        yield value + 3 / step


def warm_up_hybridopt():
    """Complete the imports, whose one-time cost is a separate row."""
    import hybridopt

    hybridopt.minimize(evaluate_multimodal, BOUNDS[:3], 2000, rng=0)
    return hybridopt


def prepare_ask_tell(size):
    hybridopt = warm_up_hybridopt()

    def run_workload():
        optimizer = hybridopt.Optimizer(BOUNDS, size, rng=0)
        while not optimizer.done:
            points = optimizer.ask(10)
            optimizer.tell(points, [evaluate_multimodal(x) for x in points])

    return run_workload


def prepare_pycma_ask_tell(size):
    import cma

    def run_workload():
        evaluation_count = 0
        while evaluation_count < size:
            strategy = cma.CMAEvolutionStrategy(
                [0.0] * 10, 2, {"bounds": [-5, 5], "verbose": -9, "seed": 1 + evaluation_count}
            )
            while evaluation_count < size and not strategy.stop():
                points = strategy.ask()
                strategy.tell(points, [evaluate_multimodal(x) for x in points])
                evaluation_count += len(points)

    return run_workload


def prepare_named_space(size, fun=evaluate_parameters, is_conditional=False):
    hybridopt = warm_up_hybridopt()
    space = {
        "C": hybridopt.Real(1e-3, 1e3, log=True),
        "depth": hybridopt.Integer(1, 12),
        "kernel": hybridopt.Choice(["rbf", "poly"]),
        "mix": (0, 1),
    }
    if is_conditional:
        space["degree"] = hybridopt.Integer(2, 6, active_if={"kernel": ["poly"]})
    return lambda: hybridopt.minimize(fun, space, size, rng=0)


def import_quiet_optuna():
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna


def prepare_optuna_named_space(size, is_pruned=False, is_conditional=False):
    optuna = import_quiet_optuna()

    def evaluate_trial(trial):
        trial.suggest_float("C", 1e-3, 1e3, log=True)
        trial.suggest_int("depth", 1, 12)
        trial.suggest_float("mix", 0, 1)
        if trial.suggest_categorical("kernel", ["rbf", "poly"]) == "poly" and is_conditional:
            trial.suggest_int("degree", 2, 6)
        if not is_pruned:
            return evaluate_parameters(trial.params)
        for step, value in enumerate(iterate_learning_curve(trial.params), 1):
            trial.report(value, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    options = {
        "sampler": optuna.samplers.TPESampler(seed=0),
        "pruner": optuna.pruners.SuccessiveHalvingPruner(),
    }
    return lambda: optuna.create_study(**options).optimize(evaluate_trial, size)


def prepare_importances(size):
    result = prepare_named_space(size)()
    prepare_named_space(30)().compute_importances()  # completes the imports
    return result.compute_importances


def prepare_optuna_importances(size):
    optuna = import_quiet_optuna()
    distributions = {
        "C": optuna.distributions.FloatDistribution(1e-3, 1e3, log=True),
        "depth": optuna.distributions.IntDistribution(1, 12),
        "kernel": optuna.distributions.CategoricalDistribution(["rbf", "poly"]),
        "mix": optuna.distributions.FloatDistribution(0, 1),
    }
    study, history = optuna.create_study(), prepare_named_space(size)().history
    study.add_trials(
        optuna.trial.create_trial(params=p, distributions=distributions, value=value)
        for p, value in zip(history.x, history.fun.tolist(), strict=True)
    )
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
    return partial(optuna.importance.get_param_importances, study, evaluator=evaluator)


def prepare_workers(size):
    hybridopt = warm_up_hybridopt()
    return lambda: hybridopt.minimize(
        lambda x: float(x @ x - np.cos(3 * x).sum()), BOUNDS, size, workers=2, rng=0
    )


def prepare_scipy_workers(size):
    from scipy.optimize import differential_evolution

    options = {"popsize": 10, "maxiter": size // 100 - 1, "tol": 0, "polish": False, "updating": "deferred"}
    return lambda: differential_evolution(evaluate_multimodal, BOUNDS, workers=2, rng=0, **options)


def bind_temporary_directory(call):
    """Pass `call` a temporary directory, which exists as long as the returned function does."""
    directory = tempfile.TemporaryDirectory()
    return lambda: call(Path(directory.name))


def prepare_checkpoint_write(size):
    hybridopt = warm_up_hybridopt()
    return bind_temporary_directory(
        lambda directory: hybridopt.minimize(
            evaluate_multimodal, BOUNDS, size, rng=0, checkpoint=directory / "run.jsonl"
        )
    )


def prepare_checkpoint_resume(size):
    run_workload = prepare_checkpoint_write(size)
    run_workload()
    return run_workload


def open_journal_study(directory):
    optuna = import_quiet_optuna()
    backend = optuna.storages.journal.JournalFileBackend(str(directory / "journal.log"))
    options = {"sampler": optuna.samplers.RandomSampler(0), "load_if_exists": True}
    return optuna.create_study(storage=optuna.storages.JournalStorage(backend), study_name="run", **options)


def prepare_optuna_write(size):
    import_quiet_optuna()

    def evaluate_trial(trial):
        return evaluate_multimodal([trial.suggest_float(f"x{i}", -5, 5) for i in range(10)])

    return bind_temporary_directory(
        lambda directory: open_journal_study(directory).optimize(evaluate_trial, size)
    )


def prepare_optuna_resume(size):
    optuna = import_quiet_optuna()
    distributions = {f"x{i}": optuna.distributions.FloatDistribution(-5, 5) for i in range(10)}

    def load_study(directory):
        study = open_journal_study(directory)
        for x in np.random.default_rng(0).uniform(-5, 5, (size - len(study.get_trials(deepcopy=False)), 10)):
            params = dict(zip(distributions, x.tolist(), strict=True))
            study.add_trial(
                optuna.trial.create_trial(
                    params=params, distributions=distributions, value=evaluate_multimodal(x)
                )
            )

    run_workload = bind_temporary_directory(load_study)
    run_workload()
    return run_workload


def prepare_run_command(size):
    arguments = [sys.executable, "-m", "hybridopt", "run", "--budget", str(size), "--quiet", "--seed", "0"]
    arguments += [
        "--param",
        "a=-5:5",
        "--param",
        "b=-5:5",
        "--",
        "awk",
        "BEGIN { print ({a})^2 + sin(3 * ({b})) }",
    ]
    return bind_temporary_directory(
        lambda directory: subprocess.run(arguments, cwd=directory, check=True, capture_output=True)
    )


def prepare_optuna_script(size):
    script = f"""
import optuna, subprocess
def objective(trial):
    a, b = (trial.suggest_float(name, -5, 5) for name in "ab")
    return float(subprocess.check_output(["awk", f"BEGIN {{{{ print ({{a}})^2 + sin(3 * ({{b}})) }}}}"]))
storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("journal.log"))
optuna.create_study(storage=storage).optimize(objective, {size})
"""
    arguments = [sys.executable, "-c", script]
    return bind_temporary_directory(
        lambda directory: subprocess.run(arguments, cwd=directory, check=True, capture_output=True)
    )


CASES = [
    Case("ask/tell, d = 10", "pycma", (2000, 20_000), prepare_ask_tell, prepare_pycma_ask_tell),
    Case("named space", "Optuna TPE", (100, 500), prepare_named_space, prepare_optuna_named_space),
    Case(
        "conditional space",
        "Optuna TPE",
        (100, 500),
        partial(prepare_named_space, is_conditional=True),
        partial(prepare_optuna_named_space, is_conditional=True),
    ),
    Case(
        "pruning",
        "Optuna TPE, successive halving",
        (100, 500),
        partial(prepare_named_space, fun=iterate_learning_curve),
        partial(prepare_optuna_named_space, is_pruned=True),
    ),
    Case("compute_importances", "Optuna fANOVA", (100, 500), prepare_importances, prepare_optuna_importances),
    Case(
        "2 workers, d = 10", "differential_evolution", (2000, 20_000), prepare_workers, prepare_scipy_workers
    ),
    Case(
        "run with a checkpoint",
        "Optuna journal, random search",
        (100, 500),
        prepare_checkpoint_write,
        prepare_optuna_write,
    ),
    Case(
        "resume a checkpoint",
        "Optuna journal",
        (500, 5000),
        prepare_checkpoint_resume,
        prepare_optuna_resume,
    ),
    Case("resume a checkpoint", "", (100_000,), prepare_checkpoint_resume),
    Case("hybridopt run", "Optuna TPE script", (50, 500), prepare_run_command, prepare_optuna_script),
]
