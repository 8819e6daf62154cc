"""Tune an SVM on scikit-learn's wine data. An interrupted run resumes from its checkpoint."""

from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import hybridopt

X, y = load_wine(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)

SPACE = {
    "C": hybridopt.Real(1e-3, 1e3, log=True),
    "gamma": hybridopt.Real(1e-4, 1, log=True),
    "kernel": hybridopt.Choice(["rbf", "poly"]),
    "degree": hybridopt.Integer(1, 4),
}


def compute_accuracy(params):
    return cross_val_score(SVC(**params), X, y, cv=3).mean()


result = hybridopt.minimize(compute_accuracy, SPACE, 50, maximize=True, progress=True, checkpoint="svm.jsonl")
print(result)
result.plot().figure.savefig("svm.png")
