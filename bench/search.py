#!/usr/bin/env python3
"""Compares farm's search with Kernel Tuner's strategies on fully measured spaces.

Prints the median number of distinct configurations that each needs to come within 5% of the
optimum. Needs cargo, and kernel_tuner and scikit-learn from PyPI. See docs/search.md.
"""

# Kernel Tuner has no type annotations.
# ruff: noqa: ANN401

import argparse
import gzip
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kernel_tuner
import numpy
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.searchspace import Searchspace
from kernel_tuner.util import StopCriterionReached, TuningBudget

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1.05
BUDGET = 500
# Each strategy's limit on evaluations. One step of bayes_opt scores the whole space, which is slow.
PEERS = {
    "random_sample": sys.maxsize,
    "genetic_algorithm": BUDGET,
    "greedy_ils": BUDGET,
    "dual_annealing": BUDGET,
    "pso": BUDGET,
    "simulated_annealing": BUDGET,
    "diff_evo": BUDGET,
    "hybrid_vndx": BUDGET,
    "adaptive_tabu_greywolf": BUDGET,
    "bayes_opt": 220,
}
# Cache files do not record constraints. The replay checks these against the measured points.
CONSTRAINTS = {
    "Xgemm": [
        "MWG % (MDIMC * VWM) == 0",
        "NWG % (NDIMC * VWN) == 0",
        "MWG % (MDIMA * VWM) == 0",
        "NWG % (NDIMB * VWN) == 0",
        "KWG % ((MDIMC * NDIMC) / MDIMA) == 0",
        "KWG % ((MDIMC * NDIMC) / NDIMB) == 0",
    ],
    "convolution_kernel": [
        "use_padding == 0 or block_size_x % 32 != 0",
        "use_padding == 0 or use_shmem != 0",
        "block_size_x * block_size_y <= 1024",
        (
            "use_shmem == 0 or (block_size_x * tile_size_x + 14)"
            " * (block_size_y * tile_size_y + 14) < 12 * 1024"
        ),
    ],
    "dedispersion_kernel": [
        "32 <= block_size_x * block_size_y <= 1024",
        "tile_size_x > 1 or tile_stride_x == 0",
        "tile_size_y > 1 or tile_stride_y == 0",
    ],
}

# For each seed, the evaluations that it took, or None if its budget ran out first.
Counts = list[int | None]


@dataclass
class Space:
    name: str
    # The cache file's contents, and its times by configuration; None is a failure.
    cache: dict[str, Any]
    times: dict[tuple[Any, ...], float | None]
    parameters: dict[str, list[Any]]
    constraints: list[str]
    target: float

    def reaches_target(self, configuration: tuple[Any, ...]) -> bool:
        time = self.times[configuration]
        return time is not None and time <= self.target


class Reached(BaseException):
    """Ends a peer's run. No `except Exception` in a strategy can swallow it."""


def load(path: Path) -> Space:
    raw = path.read_bytes()
    cache = json.loads(gzip.decompress(raw) if path.suffix == ".gz" else raw)
    parameters = {key: cache["tune_params"][key] for key in cache["tune_params_keys"]}
    times = {}
    for entry in cache["cache"].values():
        entry.pop("times", None)
        time = entry["time"] if isinstance(entry["time"], float) else None
        times[tuple(entry[key] for key in parameters)] = time
    target = TOLERANCE * min(time for time in times.values() if time is not None)
    constraints = CONSTRAINTS.get(cache["kernel_name"], [])
    return Space(path.name.split(".")[0], cache, times, parameters, constraints, target)


def replay_input(space: Space) -> str:
    return json.dumps(
        {
            "parameters": space.parameters,
            "constraints": space.constraints,
            "times": list(space.times.items()),
            "target": space.target,
        }
    )


def run_farm(space: Space, seeds: int, outstanding: int) -> Counts:
    command = ["cargo", "run", "-q", "--release", "-p", "farm-search"]
    command += ["--example", "replay", "--", str(seeds), str(BUDGET), str(outstanding)]
    output = subprocess.check_output(command, input=replay_input(space), text=True, cwd=ROOT)
    counts: Counts = json.loads(output)["evaluations"]
    return counts


def run_peer_once(
    space: Space, peer: str, searchspace: Any, runner: Any, options: Any
) -> int | None:
    """Counts the distinct configurations that reach Kernel Tuner's simulated device."""
    budget = min(PEERS[peer], len(space.times))
    seen: set[tuple[Any, ...]] = set()

    def run(configurations: Any, tuning_options: Any) -> Any:
        configurations = [tuple(each) for each in configurations]
        for configuration in configurations:
            if configuration in space.times and len(seen) < budget:
                seen.add(configuration)
                if space.reaches_target(configuration):
                    raise Reached
        return type(runner).run(runner, configurations, tuning_options)

    runner.run = run
    runner.visited_results = set()
    options["max_fevals"] = budget
    options["budget"] = TuningBudget(None, budget)
    options.strategy_options = Options(max_fevals=budget)
    # A strategy that stops early starts again, and pays nothing for what it has seen.
    for _ in range(budget):
        try:
            strategy_map[peer].tune(searchspace, runner, options)
        except Reached:
            return len(seen)
        except StopCriterionReached:
            pass
        if len(seen) >= budget:
            break
    return None


def run_peer(space: Space, peer: str, seeds: int) -> Counts:
    counts: Counts = []

    # All seeds run inside one call, so that the cache file is read once.
    def tune(searchspace: Any, runner: Any, options: Any) -> list[Any]:
        if searchspace.size != len(space.times):
            sys.exit(f"{space.name}: CONSTRAINTS do not give the measured points")
        for seed in range(seeds):
            random.seed(seed)
            numpy.random.seed(seed)
            # A search space remembers the neighbours it gave out. Shared between seeds, it
            # would lead later ones down the paths of earlier ones.
            fresh = Searchspace(space.parameters, list(space.constraints), sys.maxsize)
            counts.append(run_peer_once(space, peer, fresh, runner, options))
        return []

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cache = Path(folder, "cache.json")
        cache.write_text(json.dumps(space.cache))
        kernel = space.cache["kernel_name"]
        kernel_tuner.tune_kernel(
            kernel,
            f"__global__ void {kernel}() {{}}",
            space.cache["problem_size"],
            [],
            space.parameters,
            restrictions=list(space.constraints) or None,
            strategy=type("AllSeeds", (), {"tune": tune}),
            cache=cache,
            simulation_mode=True,
            quiet=True,
        )
    return counts


def kept_or_run_peer(space: Space, peer: str, seeds: int, keep: Path | None) -> Counts:
    if keep is None:
        return run_peer(space, peer, seeds)
    path = keep / f"{space.name}-{peer}-{seeds}.json"
    if not path.exists():
        keep.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run_peer(space, peer, seeds)))
    counts: Counts = json.loads(path.read_text())
    return counts


def median(counts: Counts, budget: int) -> str:
    middle = statistics.median(math.inf if count is None else count for count in counts)
    return f">{budget}" if middle == math.inf else f"{middle:g}"


def exact_random_median(size: int, good: int) -> int:
    """Twenty seeds say little about random search, and its median can be computed."""
    draws, all_missed = 0, 1.0
    while all_missed > 0.5:
        all_missed *= 1 - good / (size - draws)
        draws += 1
    return draws


def column(space: Space, seeds: int, keep: Path | None) -> dict[str, str]:
    good = sum(map(space.reaches_target, space.times))
    cells = {
        "Configurations": str(len(space.times)),
        "Within 5%": str(good),
        "**farm**": median(run_farm(space, seeds, 1), BUDGET),
        "**farm**, 16 outstanding": median(run_farm(space, seeds, 16), BUDGET),
        "Random, exact": str(exact_random_median(len(space.times), good)),
    }
    for peer, budget in PEERS.items():
        print(f"{space.name}: {peer}", file=sys.stderr)
        cells[peer] = median(kept_or_run_peer(space, peer, seeds, keep), budget)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="Kernel Tuner cache files")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument(
        "--keep", type=Path, help="a folder to keep and reuse Kernel Tuner's counts in"
    )
    arguments = parser.parse_args()
    spaces = map(load, arguments.files)
    columns = [(s.name, column(s, arguments.seeds, arguments.keep)) for s in spaces]
    print("| | " + " | ".join(name for name, _ in columns) + " |")
    print("|---|" + "--:|" * len(columns))
    for row in columns[0][1]:
        print(f"| {row} | " + " | ".join(cells[row] for _, cells in columns) + " |")


if __name__ == "__main__":
    main()
