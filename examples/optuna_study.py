"""Tune kernel ridge regression on scikit-learn's diabetes data, in an Optuna study."""

import optuna
from sklearn.datasets import load_diabetes
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score

from hybridopt.optuna import HybridSampler

X, y = load_diabetes(return_X_y=True)


def compute_r2(trial):
    model = KernelRidge(
        alpha=trial.suggest_float("alpha", 1e-5, 10, log=True),
        gamma=trial.suggest_float("gamma", 1e-3, 100, log=True),
        kernel=trial.suggest_categorical("kernel", ["rbf", "laplacian"]),
    )
    return cross_val_score(model, X, y, cv=3).mean()


study = optuna.create_study(direction="maximize", sampler=HybridSampler(budget=40, seed=0))
study.optimize(compute_r2, n_trials=40)
print(f"R² = {study.best_value:.3f} with {study.best_params}")
