"""Run the tests that SciPy ships for its optimizers, with the adapters in place of its functions.

Only tests that call an adapter are counted; the others test SciPy's own classes. Each failure must have its
reason in scipy_suite_failures.json, or the exit status is 1. Further arguments go to pytest.
"""

import functools
import json
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
import scipy.optimize

import hybridopt.scipy

ADAPTER_BY_TEST_MODULE = {
    "test__differential_evolution": "differential_evolution",
    "test__dual_annealing": "dual_annealing",
    "test__shgo": "shgo",
    "test_direct": "direct",
    "test__basinhopping": "basinhopping",
    "test_optimize": "minimize",
    "test_lbfgsb_hessinv": "minimize",
    "test_constraint_conversion": "minimize",
    "test_slsqp": "minimize",
    "test_minimize_constrained": "minimize",
    "test_least_squares": "least_squares",
    "test_minpack": "curve_fit",
}
REASONS_PATH = Path(__file__).with_name("scipy_suite_failures.json")


class AdapterPlugin:
    """Substitutes an adapter in each test module, and records whether the tests that call it pass."""

    def __init__(self) -> None:
        self.called_name: str | None = None  # of the adapter that the running test has called
        self.outcomes: dict[tuple[str, str, str], bool] = {}

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        for module in {item.module for item in items}:
            file = Path(module.__file__).stem
            names = [ADAPTER_BY_TEST_MODULE[file]] + ["minimize_scalar"] * (file == "test_optimize")
            adapters = {name: self._record_calls(name) for name in names}
            vars(module).update(adapters, optimize=SimpleNamespace(**vars(scipy.optimize) | adapters))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and self.called_name and not report.skipped:
            file, *names = report.nodeid.split("::")
            self.outcomes[self.called_name, Path(file).stem, "::".join(names)] = report.passed
        self.called_name = None

    def _record_calls(self, name: str) -> Callable[..., Any]:
        adapter = getattr(hybridopt.scipy, name)

        @functools.wraps(adapter)
        def call_adapter(*args: Any, **options: Any) -> Any:
            self.called_name = name
            return adapter(*args, **options)

        return call_adapter


def main() -> int:
    test_directory, plugin = Path(scipy.optimize.__file__).parent / "tests", AdapterPlugin()
    options = ["-q", "--no-header", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    options += ["-m", "not xslow"]  # as SciPy does by default
    options += ["--deselect", "test_least_squares.py::TestLM::test_bvp"]  # it allows 500,000 evaluations
    files = [str(test_directory / f"{file}.py") for file in ADAPTER_BY_TEST_MODULE]
    pytest.main([*options, "--rootdir", str(test_directory), *sys.argv[1:], *files], [plugin])
    print("| Function | Cases | Pass |\n|---|---|---|")
    for name in dict.fromkeys(name for name, _, _ in plugin.outcomes):
        outcomes = [passed for key, passed in plugin.outcomes.items() if key[0] == name]
        print(f"| `{name}` | {len(outcomes)} | {sum(outcomes)} |")
    print(f"| all | {len(plugin.outcomes)} | {sum(plugin.outcomes.values())} |")
    print("\n| Failures | The test |\n|---|---|")
    reasons = {
        test: reason for reason, tests in json.loads(REASONS_PATH.read_text()).items() for test in tests
    }
    failed = [
        f"{file}::{test.split('::')[-1]}"
        for (_, file, test), has_passed in plugin.outcomes.items()
        if not has_passed
    ]
    for reason, count in Counter(reasons.get(test.split("[")[0]) for test in failed).most_common():
        print(f"| {count} | {reason or 'Unexplained'} |")
    unexplained = [test for test in failed if test.split("[")[0] not in reasons]
    print(*unexplained, sep="\n")
    print(
        *(f"No longer fails: {test}" for test in reasons.keys() - {name.split("[")[0] for name in failed}),
        sep="\n",
    )
    return int(bool(unexplained) or not plugin.outcomes)


if __name__ == "__main__":
    sys.exit(main())
