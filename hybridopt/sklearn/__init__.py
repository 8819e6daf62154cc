"""hybridopt as a search estimator for scikit-learn."""

from hybridopt.sklearn.search import HybridSearchCV

__all__ = ["HybridSearchCV"]
