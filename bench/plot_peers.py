"""Plot the fraction of targets reached against evaluations, for hybridopt and the peers' stored runs.

    python bench/plot_peers.py BBOB.csv REAL.csv EXTERNAL.csv

The files are hybridopt's runs from bench/scoreboard.py. A panel uses the runs that all its solvers have.
"""

import argparse
from pathlib import Path

import scoreboard
from scoreboard import RunTable, select_runs

from hybridopt._utils.typing import FloatArray
from hybridopt.bench.report import plot_runtime_distributions

TITLES = {"bbob": "BBOB", "real": "Real problems", "external": "CEC and GTOP"}
MIN_OVERLAP = 0.75  # a peer that has a smaller fraction of the suite's runs is not plotted


def compute_common_runtimes(runs: RunTable, peers: dict[str, RunTable]) -> dict[str, FloatArray]:
    """Return each solver's evaluations per dimension to each target."""
    overlaps = {name: len(peer.keys() & runs) for name, peer in peers.items()}
    if not max(overlaps.values()):
        raise ValueError("no run is among the peers' stored runs; the order is BBOB, REAL, EXTERNAL")
    min_overlap = MIN_OVERLAP * max(overlaps.values())
    tables = {"hybridopt": runs} | {name: peers[name] for name in peers if overlaps[name] >= min_overlap}
    keys = sorted(set(runs).intersection(*tables.values()))
    return {name: scoreboard.compute_runtimes(select_runs(table, keys)) for name, table in tables.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for suite in TITLES:
        parser.add_argument(suite, type=Path)
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs/images/peers.png")
    args, panels = parser.parse_args(), {}
    try:
        for suite, title in TITLES.items():
            runs = scoreboard.read_runs(getattr(args, suite))
            runtimes = compute_common_runtimes(runs, scoreboard.read_peer_runs(suite))
            panels[f"{title}, {len(runtimes['hybridopt'])} runs"] = runtimes
    except (ValueError, OSError) as error:
        parser.error(str(error))
    figure = plot_runtime_distributions(panels, scoreboard.BUDGET_PER_DIMENSION)
    figure.set_size_inches(12, 3.6)
    figure.savefig(args.output, dpi=130)


if __name__ == "__main__":
    main()
