"""Tuning on OpenML tasks, publishing the runs, and algorithm selection scenarios from OpenML's results."""

from hybridopt._utils.optional_imports import import_optional

import_optional("openml", "openml")

from hybridopt.openml.runs import publish_run  # noqa: E402
from hybridopt.openml.scenario import build_scenario  # noqa: E402
from hybridopt.openml.tuning import tune_on_task  # noqa: E402

__all__ = ["build_scenario", "publish_run", "tune_on_task"]
