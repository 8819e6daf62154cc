"""`hybridopt openml`: tune on an OpenML task, publish the run, or build a scenario from OpenML's results."""

import argparse
import statistics

from hybridopt._utils.optional_imports import import_optional
from hybridopt.cli.argument_lists import split_words
from hybridopt.cli.output_files import parse_output_path
from hybridopt.cli.warning_output import print_warnings

PRESET_NAMES = ("tree", "forest", "boosting", "svm")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    tune = actions.add_parser("tune", help="tune an estimator inside each split of a task; uploads nothing")
    tune.add_argument("task", type=int, metavar="TASK_ID")
    tune.add_argument(
        "directory", type=parse_output_path, metavar="RUN_DIRECTORY", help="resumes if repeated"
    )
    tune.add_argument("--estimator", choices=PRESET_NAMES, default="forest", help="default: %(default)s")
    tune.add_argument("--budget", type=int, default=20, metavar="N", help="configurations per split (20)")
    tune.add_argument("--measure", metavar="NAME", help="default: the task's")
    tune.add_argument("--inner-folds", type=int, default=5, metavar="N", help="default: %(default)s")
    tune.add_argument("--workers", type=int, default=1, metavar="N", help="splits to run in parallel")
    tune.add_argument("--seed", type=int, default=0, metavar="N")
    publish = actions.add_parser("publish", help="upload a finished run, which makes it public")
    publish.add_argument("directory", type=parse_output_path, metavar="RUN_DIRECTORY")
    scenario = actions.add_parser("scenario", help="write OpenML's evaluations as an ASlib scenario")
    scenario.add_argument("directory", type=parse_output_path, metavar="SCENARIO_DIRECTORY")
    scenario.add_argument("--tasks", type=_parse_ids, required=True, metavar="ID,ID")
    scenario.add_argument("--flows", type=_parse_ids, required=True, metavar="ID,ID")
    scenario.add_argument(
        "--measure", default="predictive_accuracy", metavar="NAME", help="default: %(default)s"
    )
    scenario.add_argument(
        "--maximize", action=argparse.BooleanOptionalAction, help="the direction of the measure"
    )
    scenario.add_argument(
        "--min-tasks", type=int, default=1, metavar="N", help="omit setups with fewer tasks"
    )


def run_subcommand(args: argparse.Namespace) -> None:
    import_optional("openml", "openml")
    {"tune": _tune_on_task, "publish": _publish_run, "scenario": _write_scenario}[args.action](args)


def _parse_ids(text: str) -> list[int]:
    try:
        return [int(item) for item in split_words(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected integers separated by commas, got {text!r}") from None


def _tune_on_task(args: argparse.Namespace) -> None:
    from hybridopt.openml import tune_on_task
    from hybridopt.openml.presets import create_preset
    from hybridopt.openml.tasks import load_task, resolve_measure

    data = load_task(args.task)
    measure = resolve_measure(data, args.measure)
    result = tune_on_task(
        data.task,
        *create_preset(args.estimator, data.X, is_regression=data.labels is None),
        budget=args.budget,
        rng=args.seed,
        output_directory=args.directory,
        measure=measure,
        inner_folds=args.inner_folds,
        workers=args.workers,
    )
    assert result.fold_evaluations is not None
    values = [value for folds in result.fold_evaluations[measure].values() for value in folds.values()]
    print(f"task {args.task}: mean {measure} {statistics.fmean(values):.6g} over {len(values)} splits")
    print(f"The run is in {args.directory}. `hybridopt openml publish` uploads it.")


def _publish_run(args: argparse.Namespace) -> None:
    from hybridopt.openml import publish_run

    print(f"published as run {publish_run(args.directory)}")


def _write_scenario(args: argparse.Namespace) -> None:
    from hybridopt.openml import build_scenario
    from hybridopt.selectors import write_scenario

    if args.directory.exists() and any(args.directory.iterdir()):  # checked before the download
        raise ValueError(f"{args.directory} is not empty")
    with print_warnings("openml"):
        scenario = build_scenario(
            args.tasks, args.flows, args.measure, min_task_count=args.min_tasks, maximize=args.maximize
        )
    write_scenario(scenario, args.directory)
    print(
        f"{args.directory}: {len(scenario.instances)} tasks, {len(scenario.algorithms)} setups, "
        f"{len(scenario.feature_names)} features, {(scenario.status != 'ok').mean():.1%} of the runs missing"
    )
