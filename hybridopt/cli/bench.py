"""`hybridopt bench`: run solvers on a COCO suite and report their runtimes."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

from hybridopt._utils.optional_imports import import_optional
from hybridopt.bench import report
from hybridopt.bench.experiment import find_target_index, run_experiment
from hybridopt.bench.metrics import ErtRow
from hybridopt.bench.suites import SUITES
from hybridopt.cli.argument_lists import split_words
from hybridopt.cli.output_files import check_output_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output_directory", type=Path, help="stores the results; existing runs are not repeated")
    add("--suite", type=str.lower, choices=list(SUITES), default="bbob", help="default: bbob")
    solvers = "; ".join(f"on {name}: {', '.join(suite.solvers)}" for name, suite in SUITES.items())
    add("--solvers", nargs="+", default=["hybridopt"], metavar="NAME", help=solvers)
    add("--functions", nargs="+", metavar="N", help="default: all")
    for name, default in (("dimensions", "2,3,5,10"), ("instances", "1-5")):
        add(f"--{name}", nargs="+", default=[default], metavar="N", help=f"default: {default}")
    add("--budget", type=float, default=1000, help="evaluations per dimension (default: 1000)")
    add("--precision", type=float, help="the last target (default: 1e-8, and 1e-5 on bbob-biobj)")
    add("--table", type=float, metavar="PRECISION", help="of the printed ERT table (default: 1e-2)")
    add("--seed", type=int, default=0, help="default: 0")
    add("--jobs", type=int, default=-1, help="processes (default: one per core)")


def run_subcommand(args: argparse.Namespace) -> None:
    suite = SUITES[args.suite]
    precision = suite.default_precision if args.precision is None else args.precision
    table_precision = max(1e-2, precision) if args.table is None else args.table
    if find_target_index(table_precision) > find_target_index(precision):
        raise ValueError(f"--table is {table_precision:g}, but runs end at the precision {precision:g}")
    import_optional("matplotlib", "bench")  # fail before the runs if it is missing
    if args.output_directory.is_dir():
        _check_output_directory(args.output_directory)
    runs = run_experiment(
        args.output_directory,
        [name.lower() for name in split_words(*args.solvers)],
        args.functions and _parse_ranges(args.functions),
        _parse_ranges(args.dimensions),
        _parse_ranges(args.instances),
        suite=args.suite,
        budget=args.budget,
        precision=precision,
        seed=args.seed,
        jobs=args.jobs,
    )
    print(f"ERT to {table_precision:g}, in evaluations (relative to the best)")
    print(report.format_ert_table(runs, table_precision), end="\n\n")
    print(report.format_summary(runs, precision))
    report.write_ert_csv(runs, precision, args.output_directory / "ert.csv")
    report.write_runtime_plot(runs, precision, args.output_directory / "runtimes.png", suite.title)
    print(f"\n{args.output_directory} contains ert.csv, runtimes.png and, for cocopp, coco/SOLVER.")


def _check_output_directory(directory: Path) -> None:
    """Raise if the benchmark would replace a file that it did not write."""
    has_results = (directory / "settings.json").exists()
    if not has_results and any((directory / "coco").glob("*")):
        raise ValueError(f"bench would overwrite files in {directory / 'coco'}. Choose another directory.")
    check_output_file(directory / "ert.csv", "bench", lambda text: text.startswith(",".join(ErtRow._fields)))
    check_output_file(directory / "runtimes.png", "bench", lambda text: has_results and "Matplotlib" in text)


def _parse_ranges(arguments: list[str]) -> Iterator[int]:
    for item in split_words(*arguments):
        match = re.fullmatch(r"f?(\d+)(?:-f?(\d+))?", item, re.IGNORECASE)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"{item!r} is neither an integer nor an ascending range such as 1-5")
        yield from range(int(match[1]), int(match[2] or match[1]) + 1)
