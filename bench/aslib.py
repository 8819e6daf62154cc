"""Run `hybridopt select` on ASlib scenarios (github.com/coseal/aslib_data), and print a Markdown table."""

import argparse
import contextlib
import io
import json
import time
from pathlib import Path

from markdown_table import print_header, print_row

from hybridopt.cli import main as run_cli

OPTIONS = [
    "--no-backups --no-presolve",
    "--approach regression",
    "--approach classification",
    "--approach pairwise",
    "--approach regression --portfolio 5",
    "--approach regression --tuning 10",
    "--approach regression --feature-selection forward",
]


def run_select_command(directory: Path, options: str) -> tuple[dict, float]:
    """Return the command's JSON output and its CPU seconds."""
    start_time = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        if status := run_cli(["select", str(directory), "--json", *options.split()]):
            raise SystemExit(status)
    return json.loads(stdout.getvalue()), time.process_time() - start_time


def format_results(metrics: dict, seconds: float) -> tuple[str, ...]:
    solved, gap = metrics["solved"]["selector"], metrics["gap_closed"] or 0
    return f"{metrics['selector']:,.5g}", f"{solved:.1%}", f"{gap:.0%}", f"{seconds:.0f}"


def report_defaults(directories: list[Path], seed_count: int) -> None:
    columns = "Selector", "Solved", "Gap closed", "Seconds", "Other seeds"
    print_header("Scenario", "Measure", "Single best", "Virtual best", *columns)
    for directory in directories:
        if (directory / "feature_values.arff").exists():
            (metrics, seconds), *other_runs = (
                run_select_command(directory, f"--seed {seed}") for seed in range(seed_count)
            )
            selector_cells = (
                *format_results(metrics, seconds),
                "; ".join(format_results(*run)[0] for run in other_runs),
            )
        else:
            metrics, selector_cells = run_select_command(directory, "--baselines")[0], ("",) * len(columns)
        print_row(
            directory.name,
            metrics["metric"],
            f"{metrics['sbs']:,.5g}",
            f"{metrics['vbs']:,.5g}",
            *selector_cells,
        )


def report_options(directory: Path) -> None:
    print_header(f"{directory.name}, `--trees 100` and", "Selector", "Solved", "Gap closed", "Seconds")
    for arguments in OPTIONS:
        print_row(
            f"`{arguments}`", *format_results(*run_select_command(directory, f"--trees 100 {arguments}"))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, metavar="SCENARIO_DIRECTORY")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--options", action="store_true", help="compare settings, instead of the defaults")
    args = parser.parse_args()
    if args.options:
        for directory in args.directories:
            report_options(directory)
    else:
        report_defaults(args.directories, args.seeds)


if __name__ == "__main__":
    main()
