"""`hybridopt run`: tune the parameters of a program that prints its cost, or writes it to a file."""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import OptimizeResult

from hybridopt._utils.validation import validate_number
from hybridopt.api.minimize import minimize
from hybridopt.api.minimize_multiobjective import minimize_multiobjective
from hybridopt.cli import EXIT_INTERRUPTED, EXIT_NO_SOLUTION
from hybridopt.cli.command_files import find_command_paths
from hybridopt.cli.default_checkpoint import DefaultCheckpoint, find_newer_files
from hybridopt.cli.evaluation_directories import DEFAULT_ROOT, EvaluationDirectories
from hybridopt.cli.history_csv import HistoryTable
from hybridopt.cli.output_files import parse_output_path
from hybridopt.cli.outputs import OutputReader
from hybridopt.cli.program import ExternalProgram
from hybridopt.cli.result_plot import check_plot_path, write_plot
from hybridopt.cli.run_report import print_front, print_result
from hybridopt.cli.specs import parse_specs
from hybridopt.cli.templates import Template
from hybridopt.core.front_result import FrontResult
from hybridopt.core.parameters import Parameter
from hybridopt.core.result import Result
from hybridopt.execution.factory import count_workers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "hybridopt run --param SPEC [--param SPEC ...] [options] -- PROGRAM [ARGUMENT ...]"
    add_option = parser.add_argument
    spec_help = "NAME=LOW:HIGH, with :log or :int or both after it, or NAME=A,B,C for a choice"
    spec_help += "; 'SPEC if OTHER=A,B' makes it conditional"
    add_option("--param", action="append", required=True, metavar="SPEC", help=spec_help)
    add_option("--budget", type=float, default=100, metavar="N", help="runs of the program (default: 100)")
    add_option("--workers", type=int, default=1, metavar="N", help="runs at a time; -1 for one per core")
    add_option("--timeout", type=float, metavar="SECONDS", help="a run that takes longer is killed and fails")
    add_option("--maximize", action="store_true", help="maximize the cost")
    add_option("--target", type=float, metavar="COST", help="stop when this cost is reached")
    add_option("--max-time", type=float, metavar="SECONDS", help="start no run after this time")
    add_option("--seed", type=int, help="makes a search with one worker repeatable")
    add_option("--solver", default="auto", help="a solver of the portfolio (default: auto)")
    add_option(
        "--give-up", type=int, default=10, metavar="N", help="stop if the first N runs fail (default: 10)"
    )
    add_exclusive_option = parser.add_mutually_exclusive_group().add_argument
    add_exclusive_option(
        "--checkpoint", type=parse_output_path, metavar="FILE", help="default: hybridopt-HASH.jsonl"
    )
    add_exclusive_option("--no-checkpoint", action="store_true", help="write no checkpoint")
    add_option("--csv", type=parse_output_path, metavar="FILE", help="write the history to this file")
    add_option("--plot", type=parse_output_path, metavar="FILE", help="draw the result as PNG, SVG or PDF")
    add_option("--json", action="store_true", help="print the result as JSON")
    add_option("--quiet", action="store_true", help="show no progress")
    add_option("command", nargs="*", help="the program and its arguments, in which {NAME} stands for a value")

    add_option = parser.add_argument_group("named values in the output").add_argument
    objective_help = (
        "the value to minimize, or with :max to maximize; give it 2 to 5 times for a Pareto front"
    )
    add_option("--objective", action="append", default=[], metavar="NAME[:max]", help=objective_help)
    constraint_help = "'NAME<=LIMIT', 'NAME>=LIMIT' or NAME=VALUE"
    add_option("--constraint", action="append", default=[], metavar="SPEC", help=constraint_help)
    add_option("--front", type=parse_output_path, metavar="FILE", help="write the Pareto front as CSV")

    add_option = parser.add_argument_group("pruning").add_argument
    add_option(
        "--prune", action="store_true", help="read each cost line as a step, and kill unpromising runs"
    )
    add_option("--min-steps", type=int, default=1, metavar="N", help="prune no run before its step N")

    group = parser.add_argument_group("files", "Each of these gives every run a directory of its own.")
    add_option = partial(group.add_argument, type=parse_output_path)
    add_list_option = partial(add_option, action="extend", nargs="+", default=[])
    add_list_option("--template", metavar="FILE", help="an input file in which {NAME} stands for a value")
    add_list_option("--copy", metavar="PATH", help="a file or a directory that the program reads")
    add_option("--output", metavar="FILE", help="read the values from this file, not from standard output")
    add_option("--directory", metavar="DIR", help=f"the parent of the directories (default: {DEFAULT_ROOT})")
    group.add_argument("--keep", action="store_true", help="also keep the directories of successful runs")


def run_subcommand(args: argparse.Namespace) -> int:
    parameters = parse_specs(args.param)
    timeout = None if args.timeout is None else validate_number(args.timeout, "--timeout", 1e-6)
    reader = OutputReader(args.objective, args.constraint, args.maximize)
    _validate_options(args)
    directories = _create_directories(args, parameters)
    program = ExternalProgram(args.command, parameters, timeout, reader, directories, args.prune)
    file_paths = directories.file_paths if directories else find_command_paths(args.command, parameters)
    checkpoint_path, default_checkpoint = args.checkpoint, None
    if not (args.checkpoint or args.no_checkpoint):
        problem = (parameters, args.command, reader.objectives[0].maximize, *program.list_settings())
        default_checkpoint = DefaultCheckpoint(
            problem, file_paths, directories.input_paths if directories else ()
        )
        checkpoint_path, program.on_exit = default_checkpoint.path, default_checkpoint.record_evaluation
        program.has_manifest = True
    table = HistoryTable(list(parameters), reader)
    _check_outputs(args, table, file_paths, checkpoint_path)
    if checkpoint_path and not args.quiet:
        print(_describe_checkpoint(checkpoint_path, default_checkpoint, file_paths), file=sys.stderr)

    with contextlib.closing(default_checkpoint) if default_checkpoint else contextlib.nullcontext():
        result, is_interrupted = _tune_program(program, parameters, table, checkpoint_path, args)

    has_cost = bool(np.isfinite(result.fun).any())
    if has_cost:
        if result.nfail and program.last_failure and not (is_interrupted or args.quiet):
            print(f"{result.nfail} runs failed. The last was:\n{program.last_failure}", file=sys.stderr)
        if isinstance(result, FrontResult):
            print_front(result, program, None if args.front else table, args.json)
        else:
            print_result(result, program, args.json)
    elif not is_interrupted:
        last_failure = f" The last was:\n{program.last_failure}" if program.last_failure else ""
        print(f"hybridopt run: all {result.nfev} runs failed.{last_failure}", file=sys.stderr)
        if checkpoint_path:  # these failures must not use up the budget once their cause is fixed
            checkpoint_path.unlink()
        if default_checkpoint:
            default_checkpoint.manifest_path.unlink(missing_ok=True)
    if args.csv and result.nfev:
        table.write_file(args.csv, result.history)
    if args.front and has_cost:
        table.write_file(args.front, result.history, result.indices)
    if args.plot and has_cost:
        write_plot(args.plot, result, [str(objective.name) for objective in reader.objectives])
    has_solution = has_cost and result.history.feasible.any()
    return EXIT_INTERRUPTED if is_interrupted else 0 if has_solution else EXIT_NO_SOLUTION


def _validate_options(args: argparse.Namespace) -> None:
    for option, value in (("--seed", args.seed), ("--max-time", args.max_time)):
        if value is not None:
            validate_number(value, option, 0)
    validate_number(args.give_up, "--give-up", 1)
    if args.front and len(args.objective) < 2:
        raise ValueError("--front requires two or more --objective options")
    if args.prune and len(args.objective) > 1:
        raise ValueError(f"--prune requires a single objective, but there are {len(args.objective)}")
    if validate_number(args.min_steps, "--min-steps", 1) > 1 and not args.prune:
        raise ValueError("--min-steps requires --prune")


def _create_directories(
    args: argparse.Namespace, parameters: Mapping[str, Parameter]
) -> EvaluationDirectories | None:
    if not (args.template or args.copy or args.output or args.directory or args.keep):
        return None
    templates = [Template(path, parameters) for path in args.template]
    return EvaluationDirectories(
        args.directory or DEFAULT_ROOT, templates, args.copy, args.output, args.command, parameters, args.keep
    )


def _check_outputs(
    args: argparse.Namespace, table: HistoryTable, file_paths: list[str], checkpoint_path: Path | None
) -> None:
    protected_paths = [Path(path) for path in file_paths if os.path.isfile(path)]
    protected_paths += [checkpoint_path] if checkpoint_path else []
    for option, path in (("--csv", args.csv), ("--front", args.front)):
        if path:
            table.check_path(path, option, protected_paths)
            protected_paths.append(path)
    if args.plot:
        check_plot_path(args.plot, protected_paths)


def _describe_checkpoint(path: Path, default: DefaultCheckpoint | None, file_paths: list[str]) -> str:
    if path.exists():
        message = f"Resuming from {path}; delete it to start a new run."
        if not default and (newer_paths := find_newer_files(file_paths, path)):
            message += f" Its costs were recorded before the last change of {', '.join(newer_paths)}."
        return message
    if default and default.outdated:
        outdated_path, changed_paths = default.outdated
        return (
            f"{', '.join(changed_paths)} changed, so a new run is logged to {path}. "
            f"If the change does not affect the cost, resume with --checkpoint {outdated_path}."
        )
    return f"Logging to {path}."


def _tune_program(
    program: ExternalProgram,
    parameters: Mapping[str, Parameter],
    table: HistoryTable,
    checkpoint_path: Path | None,
    args: argparse.Namespace,
) -> tuple[Result | FrontResult, bool]:
    """Return the result, and whether a signal interrupted the run."""
    worker_count = count_workers(args.workers)
    directions = [objective.maximize for objective in program.reader.objectives]
    optimize: Callable[..., Result | FrontResult] = partial(
        minimize, maximize=directions[0], min_steps=args.min_steps
    )
    if program.reader.is_multiobjective:
        optimize = partial(minimize_multiobjective, maximize=directions)

    def has_only_failures(best: OptimizeResult) -> bool:
        return best.nfev >= args.give_up and not np.isfinite(best.fun).any()

    # The program is closed before the executor, whose shutdown waits for the running evaluations.
    with (
        ThreadPoolExecutor(worker_count) as executor,
        _interrupt_on_termination(),
        contextlib.closing(program),
    ):
        try:
            result = optimize(
                program,
                parameters,
                args.budget,
                target=args.target,
                max_time=args.max_time,
                rng=args.seed,
                solver=args.solver,
                callback=has_only_failures,
                progress=not args.quiet,
                constraints=program.reader.create_constraints(),
                workers=executor,
                checkpoint=checkpoint_path,
            )
        except KeyboardInterrupt as interrupt:
            if not hasattr(interrupt, "hybridopt_result"):
                raise
            return interrupt.hybridopt_result, True
        except (ValueError, OSError) as error:  # without a checkpoint, the CSV is the only record
            if (
                args.csv
                and (partial_result := getattr(error, "hybridopt_result", None))
                and partial_result.nfev
            ):
                table.write_file(args.csv, partial_result.history)
            raise
    return result, False


@contextlib.contextmanager
def _interrupt_on_termination() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM and SIGHUP, unless the signal is ignored, as under nohup."""
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    signals = [number for number in signals if signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in signals:
            signal.signal(number, signal.default_int_handler)
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
