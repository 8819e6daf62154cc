"""Time each interface against its nearest peer, every call in a new process, and print a Markdown table.

Seconds are CPU time, with that of all descendant processes. Memory is the peak of the largest process.
"""

import argparse
import importlib
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from case import Case

SCRIPT_DIRECTORY = Path(__file__).parent
MODULE_NAMES = sorted({path.stem for path in SCRIPT_DIRECTORY.glob("*.py")} - {"run", "case"})


def load_cases(module_name: str) -> list[Case]:
    return importlib.import_module(module_name).CASES


def read_resource_usage() -> tuple[float, float]:
    """Return the CPU seconds and the peak megabytes so far."""
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    units_per_megabyte = 1e6 if sys.platform == "darwin" else 1e3
    seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    return seconds, max(usage.ru_maxrss for usage in usages) / units_per_megabyte


def read_descendant_seconds() -> float:
    """The workers of a multiprocessing pool are children of its fork server, which is still running."""
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def measure_call(module_name: str, index: int, factory_name: str, size: int) -> tuple[float, float]:
    call = getattr(load_cases(module_name)[index], factory_name)(size)
    descendant_seconds = read_descendant_seconds()  # it takes milliseconds, which must not be counted
    start_seconds, _ = read_resource_usage()
    call()
    end_seconds, peak = read_resource_usage()
    return end_seconds - start_seconds + read_descendant_seconds() - descendant_seconds, peak


def measure_row(pool: ProcessPoolExecutor, module_name: str, index: int, size: int) -> str:
    case = load_cases(module_name)[index]
    seconds, memory = pool.submit(measure_call, module_name, index, "create_call", size).result()
    row = f"| {case.name} | {size:,} | {seconds:.3g} | {memory:.0f} | {case.peer_name} |"
    if not case.create_peer_call:
        return f"{row} | | |"
    peer_seconds, peer_memory = pool.submit(
        measure_call, module_name, index, "create_peer_call", size
    ).result()
    return f"{row} {peer_seconds:.3g} | {peer_memory:.0f} | {seconds / peer_seconds:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"of {', '.join(MODULE_NAMES)}; all by default")
    parser.add_argument("--only", default="", help="a substring of the names of the cases to run")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| Interface | Size | Seconds | MB | Peer | Seconds | MB | Ratio |\n" + "|---" * 8 + "|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for module_name in args.modules or MODULE_NAMES:
            for index, case in enumerate(load_cases(module_name)):
                for size in case.sizes if args.only in case.name else ():
                    print(measure_row(pool, module_name, index, size), flush=True)


if __name__ == "__main__":
    main()
