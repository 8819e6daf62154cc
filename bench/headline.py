"""The headline figures: evaluations to target on the scoreboard's BBOB and real suites.

hybridopt's time per evaluation is compared with that of pycma-bipop on the first BBOB instance.
After changing hybridopt, delete OUT.
"""

import argparse
from pathlib import Path

import scoreboard
from markdown_table import print_header, print_row
from scoreboard import RunTable, compute_cost, compute_lead
from suites import DATA_HELP, REPEAT_COUNTS, create_cases


def print_problem_table(runs: RunTable, peers: dict[str, RunTable]) -> None:
    print_header("Problem", "Our cost", "Best peer on it", "Its cost", "Lead")
    for problem in dict.fromkeys(key.problem for key in runs):
        subset = {key: row for key, row in runs.items() if key.problem == problem}
        complete_peers = {name: peer for name, peer in peers.items() if subset.keys() <= peer.keys()}
        cost, (lead, name) = compute_cost(subset), compute_lead(subset, complete_peers)
        print_row(problem, f"{cost:.0f}", name, f"{cost * lead:.0f}", f"{lead:.2f}")


def print_evaluation_times(directory: Path) -> None:
    """The solvers alternate per problem, so that a drift of the machine's speed affects both alike."""
    tables: dict[str, RunTable] = {"hybridopt": {}, "pycma-bipop": {}}
    for case in create_cases("bbob", [1], None):
        for name, table in tables.items():
            table.update(scoreboard.record_runs(name, [case], directory / f"{name}.csv"))
    for name, table in tables.items():
        print(f"{name}: {scoreboard.compute_microseconds_per_evaluation(table):.0f} us per evaluation")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help=DATA_HELP)
    parser.add_argument("--out", type=Path, default=Path("exdata/scoreboard"), help="the output directory")
    parser.add_argument("--repeats", type=int, default=5, help="the maximum number of runs per problem")
    args = parser.parse_args()

    for suite in ("real", "bbob"):
        cases = create_cases(suite, range(1, min(REPEAT_COUNTS[suite], args.repeats) + 1), args.data)
        runs = scoreboard.record_runs("hybridopt", cases, args.out / suite / "hybridopt.csv")
        peers = scoreboard.read_peer_runs(suite)
        scoreboard.print_comparison({"hybridopt": runs}, peers)
        print_problem_table(runs, peers)
    nonseparable_runs = {key: row for key, row in runs.items() if row["group"] != "separable"}
    print("without f1 to f5: lead {:.2f}x over {}".format(*compute_lead(nonseparable_runs, peers)))
    print_evaluation_times(args.out / "times")


if __name__ == "__main__":
    main()
