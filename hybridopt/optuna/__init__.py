"""hybridopt as a sampler for Optuna. Requires the 'optuna' extra."""

from hybridopt._utils.optional_imports import import_optional

import_optional("optuna", "optuna")

from hybridopt.optuna.sampler import HybridSampler  # noqa: E402

__all__ = ["HybridSampler"]
