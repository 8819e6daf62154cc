"""`hybridopt select`: train and validate an algorithm selector on ASlib scenarios."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hybridopt._utils.optional_imports import import_optional
from hybridopt.cli.argument_lists import split_names
from hybridopt.cli.output_files import check_output_file, parse_output_path
from hybridopt.cli.warning_output import print_warnings
from hybridopt.selectors.aslib import read_scenario
from hybridopt.selectors.learner import APPROACHES, ESTIMATORS, FEATURE_SELECTION_METHODS, Learner
from hybridopt.selectors.performance import AGGREGATIONS, METRICS, FeaturePipeline, Performance
from hybridopt.selectors.report import is_report, write_index, write_report
from hybridopt.selectors.scenario import Scenario
from hybridopt.selectors.study import DEFAULT_APPROACH, Study, choose_tree_count, evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenarios", metavar="SCENARIO_DIRECTORY", type=Path, nargs="+")
    parser.add_argument("--baselines", action="store_true", help="train no selector")
    parser.add_argument("--compare-learners", action="store_true", help="also validate the standard learners")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument(
        "--report",
        metavar="FILE.html",
        type=parse_output_path,
        help="write an HTML report; for several scenarios, an index and FILE-SCENARIO.html for each",
    )
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="folds to train in parallel")
    measurement = parser.add_argument_group("measurement")
    measurement.add_argument("--measure", metavar="NAME", help="default: the scenario's first")
    measurement.add_argument("--metric", choices=METRICS, help="for runtimes; default: par10")
    measurement.add_argument(
        "--repetitions", choices=AGGREGATIONS, help="default: median for PAR10, else mean"
    )
    measurement.add_argument("--steps", metavar="A,B", type=split_names, help="default: the scenario's")
    training = parser.add_argument_group("training")
    training.add_argument("--approach", choices=APPROACHES, default=DEFAULT_APPROACH)
    training.add_argument("--estimator", choices=list(ESTIMATORS), default=Learner.estimator)
    training.add_argument("--trees", type=int, metavar="N", help="default: 20 to 400, by the scenario's size")
    training.add_argument("--portfolio", type=int, metavar="N", help="keep N complementary algorithms")
    training.add_argument("--feature-selection", choices=FEATURE_SELECTION_METHODS)
    training.add_argument("--tuning", type=int, default=0, metavar="N", help="try N hyperparameter settings")
    training.add_argument("--no-presolve", action="store_true", help="run nothing before the features")
    training.add_argument("--no-backups", action="store_true", help="run nothing after the chosen algorithm")
    training.add_argument("--seed", type=int, default=0, metavar="N")


def run_subcommand(args: argparse.Namespace) -> None:
    learner = Learner(
        approach=args.approach,
        estimator=args.estimator,
        trees=Learner.trees if args.trees is None else args.trees,
        portfolio=args.portfolio,
        feature_selection=args.feature_selection,
        tuning=args.tuning,
        seed=args.seed,
    )
    # All inputs and outputs are checked before the first selector is trained.
    report_paths = _check_report_paths(args.report, args.scenarios) if args.report else []
    scenarios = [_load_scenario(directory, args) for directory in args.scenarios]
    studies: list[Study] = []
    for scenario in scenarios:
        study = evaluate(
            scenario,
            learner if args.trees else replace(learner, trees=choose_tree_count(scenario)),
            baselines=args.baselines,
            compare_learners=args.compare_learners,
            steps=args.steps,
            metric=args.metric,
            repetitions=args.repetitions,
            presolve=not args.no_presolve,
            backups=not args.no_backups,
            workers=args.workers,
            progress=True,
        )
        if not args.json:
            print("\n" * bool(studies) + _format_study(study), flush=True)
        if report_paths:
            write_report(study, report_paths[len(studies)])
        studies.append(study)
    if args.json:
        summaries = [study.summary() for study in studies]
        print(json.dumps(summaries if len(studies) > 1 else summaries[0], indent=2))
    if len(report_paths) > 1:
        write_index(
            {path.name: study for path, study in zip(report_paths, studies, strict=True)}, args.report
        )


def _check_report_paths(path: Path, directories: Sequence[Path]) -> list[Path]:
    """Return the report path of each scenario. With several scenarios, `path` is that of the index."""
    import_optional("matplotlib", "plot")
    check_output_file(path, "--report", is_report)
    if len(directories) == 1:
        return [path]
    paths = [path.with_stem(f"{path.stem}-{directory.resolve().name}") for directory in directories]
    for i, scenario_path in enumerate(paths):
        check_output_file(scenario_path, "--report", is_report, protected_paths=paths[:i])
    return paths


def _load_scenario(directory: Path, args: argparse.Namespace) -> Scenario:
    """Read a scenario, print its warnings, and check that the options apply to it."""
    with print_warnings("select"):
        scenario = read_scenario(directory, args.measure)
    if len(args.scenarios) > 1:
        Performance.from_scenario(scenario, args.metric, args.repetitions)
        if args.compare_learners or not args.baselines:
            FeaturePipeline.from_scenario(scenario, args.steps)
    return scenario


def _format_study(study: Study) -> str:
    scenario = study.scenario
    lines = [f"{scenario.name}: {len(scenario.instances)} instances, {len(scenario.algorithms)} algorithms"]
    lines += _align_columns(study.format_rows())
    if study.comparison:
        lines += ["", *_align_columns(study.format_comparison_rows())]
    return "\n".join(lines)


def _align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Left-align the first and the last column, and right-align the others."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:-1], strict=True), note]).rstrip()
        for label, *cells, note in rows
    ]
