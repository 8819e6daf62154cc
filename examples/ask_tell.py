"""Tune a ridge regression on scikit-learn's diabetes data, telling each job's score when it finishes."""

from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from sklearn.datasets import load_diabetes
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score

import hybridopt

X, y = load_diabetes(return_X_y=True)
SPACE = {"alpha": hybridopt.Real(1e-6, 10, log=True), "gamma": hybridopt.Real(1e-3, 100, log=True)}
WORKER_COUNT = 3


def compute_r2(params):
    return cross_val_score(KernelRidge(kernel="rbf", **params), X, y, cv=3).mean()


optimizer = hybridopt.Optimizer(SPACE, budget=30, maximize=True, rng=0)
with ThreadPoolExecutor(WORKER_COUNT) as executor:  # or a batch system, or a laboratory
    running = {}
    while not optimizer.done:
        running |= {
            executor.submit(compute_r2, point): point for point in optimizer.ask(WORKER_COUNT - len(running))
        }
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            optimizer.tell(running.pop(future), future.result())
print(optimizer.result())
