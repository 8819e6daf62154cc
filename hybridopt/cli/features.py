"""`hybridopt features`: the landscape features of an evaluated sample in a file."""

import argparse
import json
import re
import sys
from pathlib import Path

import numpy as np

from hybridopt.cli.argument_lists import split_names
from hybridopt.cli.output_files import check_output_file, parse_output_path
from hybridopt.features import SETS, compute, format_properties, properties
from hybridopt.features.reading import read_sample
from hybridopt.features.writing import format_csv, format_json, format_table

FORMATTERS = {"table": format_table, "json": format_json, "csv": lambda features: format_csv([features])}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sample", metavar="FILE", type=Path, help="a text table with a row per point")
    add_option = parser.add_argument_group("reading").add_argument
    add_option(
        "--y",
        metavar="A,B",
        default="",
        help="the objectives, by name or number from 1 (default: y, or the last)",
    )
    add_option(
        "--x", metavar="A,B", default="", help="the variables (default: the other columns, except an index)"
    )
    add_option(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if 1,234 could mean either"
    )
    add_option(
        "--drop-invalid",
        action="store_true",
        help="drop summary rows and rows with a missing or infinite value",
    )
    add_option = parser.add_argument_group("computing").add_argument
    add_option("--sets", metavar="A,B", help=f"of {', '.join(SETS)} (default: all that the sample allows)")
    add_option(
        "--blocks", type=int, nargs="+", metavar="N", help="of the grid: one number, or one per variable"
    )
    add_option(
        "--lower", type=float, nargs="+", metavar="X", help="the bounds (default: the range of the sample)"
    )
    add_option("--upper", type=float, nargs="+", metavar="X")
    add_option(
        "--control", action="append", default=[], metavar="NAME=VALUE", help="such as ic.sorting=random"
    )
    add_option("--normalize", action="store_true", help="scale y to [0, 1] first")
    add_option("--maximize", action="store_true", help="larger values are better")
    add_option(
        "--properties", action="store_true", help="add the probabilities of a funnel, of many minima..."
    )
    add_option("--seed", type=int, default=0, metavar="N", help="default: 0")
    output = parser.add_argument_group("writing")
    formats = output.add_mutually_exclusive_group()
    for name, help_text in (
        ("json", "one object from name to value"),
        ("csv", "a row of names, and one of values"),
    ):
        formats.add_argument(f"--{name}", dest="format", action="store_const", const=name, help=help_text)
    output.add_argument(
        "-o", "--output", type=parse_output_path, metavar="FILE", help=".csv and .json set the format"
    )


def run_subcommand(args: argparse.Namespace) -> None:
    if args.output:
        check_output_file(args.output, "--output", _is_feature_file, protected_paths=[args.sample])
    X, y, summary = read_sample(
        args.sample,
        split_names(args.y),
        split_names(args.x),
        decimal=args.decimal,
        drop_invalid=args.drop_invalid,
    )
    print(summary, file=sys.stderr)
    limits = [args.lower or X.min(axis=0), args.upper or X.max(axis=0)]
    if any(len(limit) not in (1, X.shape[1]) for limit in limits):
        raise ValueError(
            f"--lower and --upper take one number, or one for each of the {X.shape[1]} variables"
        )
    landscape = properties(X, -y if args.maximize else y) if args.properties else {}
    features = compute(
        X,
        y,
        sets=split_names(args.sets) if args.sets else None,
        bounds=np.column_stack(np.broadcast_arrays(*limits)),
        blocks=args.blocks,
        rng=args.seed,
        controls=dict(map(_parse_control, args.control)),
        normalize=args.normalize,
        maximize=args.maximize,
    )
    if description := format_properties(landscape):
        print(f"landscape: {description}", file=sys.stderr)
    suffix = args.output.suffix[1:].lower() if args.output else ""
    text = FORMATTERS.get(args.format or suffix, format_table)(features | landscape)
    if args.output:
        args.output.write_text(text, encoding="utf-8")
    else:
        print(text, end="")


def _is_feature_file(text: str) -> bool:
    """Return whether the text is the output of one of the formatters, with no row or column added."""
    lines = text.splitlines()
    if len(lines) == 2 and "," in text:
        names = lines[0].split(",")
    else:
        names = [re.split(r'[\s"]+', line.strip(' "'))[0] for line in lines if line not in ("{", "}")]
    prefixes = "|".join([*SETS, "landscape"])
    return all(re.fullmatch(rf"(f\d+(/f\d+)?\.)?({prefixes})\.\S+", name) for name in names)


def _parse_control(text: str) -> tuple[str, object]:
    """Parse NAME=VALUE, where the value is a JSON scalar, a string, or a comma-separated list of them."""

    def parse_value(item: str) -> object:
        try:
            return json.loads(item.lower())
        except ValueError:
            return item

    name, _, value_text = text.partition("=")
    values = list(map(parse_value, split_names(value_text)))
    return name.strip(), values[0] if len(values) == 1 else values
