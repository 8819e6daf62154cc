"""`hybridopt tsp`: find a short tour through the cities of a TSPLIB or CSV file."""

import argparse
import json
import re
from pathlib import Path

from hybridopt._utils.csv_format import format_csv_rows
from hybridopt._utils.optional_imports import import_optional
from hybridopt.cli import EXIT_INTERRUPTED
from hybridopt.cli.output_files import check_output_file, check_plot_file, parse_output_path
from hybridopt.tsp import Instance, TSPResult, plot_tour, read_instance, solve_tsp, write_tour
from hybridopt.tsp.instance import COORDINATE_METRICS, SPHERICAL_METRICS
from hybridopt.tsp.selection import SOLVERS

CREATOR = "hybridopt tsp"  # in the comment of a tour file and the metadata of a plot
NUMBER_COLUMN = "city_number"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a TSPLIB file, or a CSV file of coordinates")
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="default: until the search stagnates"
    )
    parser.add_argument(
        "--target", type=float, metavar="LENGTH", help="stop at a tour of at most this length"
    )
    parser.add_argument("--solver", choices=list(SOLVERS), default="auto")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    output = parser.add_argument_group("output")
    output.add_argument(
        "--output",
        type=parse_output_path,
        metavar="FILE",
        help="write the tour: as CSV to FILE.csv, else in TSPLIB format",
    )
    output.add_argument(
        "--plot", type=parse_output_path, metavar="FILE", help="draw the tour to a PNG, SVG or PDF file"
    )
    output.add_argument("--json", action="store_true", help="print the result as one JSON object")
    output.add_argument("--progress", action="store_true", help="show the best length during the search")
    table = parser.add_argument_group("CSV input")
    table.add_argument("--columns", nargs=2, metavar=("X", "Y"), help="names, or numbers from 1")
    table.add_argument(
        "--metric",
        choices=COORDINATE_METRICS,
        help="default: haversine for latitude and longitude, else euclidean",
    )
    table.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")


def is_own_output(text: str) -> bool:
    markers = (
        rf"\A{NUMBER_COLUMN}(,label)?(,x,y|,latitude,longitude)?\r?\n|(, by |Creator\W+|<dc:title>){CREATOR}"
    )
    return re.search(markers, text) is not None


def validate_output_paths(args: argparse.Namespace, instance: Instance) -> None:
    """Raise before the search if its result could not be written."""
    if args.output:
        check_output_file(args.output, "--output", is_own_output, [args.file])
    if args.plot:
        check_plot_file(args.plot, is_own_output, filter(None, [args.file, args.output]))
        if instance.coordinates is None:
            raise ValueError(f"--plot needs coordinates, but {args.file} has only a distance matrix")


def write_tour_table(path: Path, instance: Instance, result: TSPResult) -> None:
    """Write a row per city, in the order of the tour."""
    columns: dict[str, list[object]] = {NUMBER_COLUMN: (result.tour + 1).tolist()}
    if instance.labels:
        columns["label"] = [instance.labels[city] for city in result.tour]
    if instance.coordinates is not None:
        names = ("latitude", "longitude") if instance.metric in SPHERICAL_METRICS else ("x", "y")
        columns.update(zip(names, instance.coordinates[result.tour].T.tolist(), strict=True))
    path.write_text(format_csv_rows([columns, *zip(*columns.values(), strict=True)]), encoding="utf-8")


def print_result(args: argparse.Namespace, instance: Instance, result: TSPResult) -> None:
    city_numbers, seconds = (result.tour + 1).tolist(), result.feature_time + result.solver_time
    if args.json:
        summary = {"name": instance.name, "city_count": instance.city_count, "metric": instance.metric}
        summary |= {name: getattr(result, name) for name in ("length", "lower_bound", "solver", "reason")}
        print(json.dumps(summary | {"seconds": seconds, "tour": city_numbers}))
        return
    print(f"{instance.name}: {instance.city_count} cities, {instance.metric} distances")
    print(f"length       {result.length:.12g}")
    if result.lower_bound is not None:
        print(f"lower bound  {result.lower_bound:.12g}")
    print(f"solver       {result.solver}")
    print(f"reason       {result.reason}, after {seconds:.2f} s")
    print("tour        ", *([args.output] if args.output else city_numbers))


def run_subcommand(args: argparse.Namespace) -> int:
    instance = read_instance(args.file, columns=args.columns, metric=args.metric, decimal=args.decimal)
    validate_output_paths(args, instance)
    result = solve_tsp(
        instance,
        timeout=args.timeout,
        target_length=args.target,
        solver=args.solver,
        rng=args.seed,
        progress=args.progress,
    )
    if args.output and args.output.suffix.lower() == ".csv":
        write_tour_table(args.output, instance, result)
    elif args.output:
        write_tour(args.output, result.tour, comment=f"Length {result.length:.12g}, by {CREATOR}")
    print_result(args, instance, result)
    if args.plot:
        figure = import_optional("matplotlib.figure", "plot").Figure((8, 8), layout="constrained")
        plot_tour(instance, result.tour, figure.subplots())
        figure.savefig(args.plot, dpi=150, bbox_inches="tight", metadata={"Creator": CREATOR})
    return EXIT_INTERRUPTED if result.reason == "interrupted" else 0
