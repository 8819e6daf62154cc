"""The `hybridopt` command. A subcommand is a module with `add_arguments` and `run_subcommand`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

EXIT_NO_SOLUTION, EXIT_INVALID_INPUT, EXIT_INTERRUPTED = 1, 2, 130
COMMANDS = {
    "run": "tune the parameters of a program that prints its cost",
    "features": "compute the landscape features of an evaluated sample",
    "select": "learn and validate an algorithm selector on an ASlib scenario",
    "openml": "tune on an OpenML task, publish the run, or build a scenario",
    "bench": "benchmark solvers on COCO's bbob or bbob-biobj suite",
    "tsp": "find a short tour through the cities of a TSPLIB or CSV file",
    "gui": "explore landscapes in a web page",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand that `argv` names (default: the process's arguments) and return its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="hybridopt")
    subparsers = parser.add_subparsers(dest="subcommand", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:  # import only the command that runs
            import_module(f"hybridopt.cli.{name}").add_arguments(subparser)
    args = parser.parse_args(arguments)
    try:
        return import_module(f"hybridopt.cli.{args.subcommand}").run_subcommand(args) or 0
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"hybridopt {args.subcommand}: {error}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
