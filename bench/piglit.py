#!/usr/bin/env python3
"""Runs piglit's OpenCL tests through farm and through deqp-runner, in turns.

Prints each run's wall time and the host's busy CPU time, and every test or subtest on which the
two disagree. Both use the one driver that --icd names, and share its kernel cache, which an
earlier run should have warmed. See docs/conformance.md.
"""

import argparse
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def busy_seconds() -> float:
    user, nice, system = Path("/proc/stat").read_text().split()[1:4]
    return (int(user) + int(nice) + int(system)) / os.sysconf("SC_CLK_TCK")


def timed(name: str, command: list[str], env: dict[str, str]) -> float:
    began, busy = time.monotonic(), busy_seconds()
    ended = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    wall = time.monotonic() - began
    # Both exit with 1 when a test fails.
    if ended.returncode not in (0, 1):
        sys.exit(f"{name} exited with {ended.returncode}:\n{ended.stderr}")
    print(f"{name:12} {wall:7.1f} s wall {busy_seconds() - busy:7.1f} s CPU", flush=True)
    return wall


def read_statuses(folder: Path) -> dict[str, str]:
    """farm counts a warning as a pass."""
    lines = next(folder.rglob("results.csv")).read_text().splitlines()
    rows = (line.rsplit(",", 2) for line in lines)
    return {name.strip(): status.replace("Warn", "Pass") for name, status, _ in rows}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--farm", default="target/release/farm")
    parser.add_argument("--runner", default="piglit-runner", help="from deqp-runner")
    parser.add_argument("--piglit", default=f"/usr/lib/{platform.machine()}-linux-gnu/piglit")
    parser.add_argument("--icd", type=Path, default=Path("/etc/OpenCL/vendors/pocl.icd"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", help="only tests whose names hold this text")
    return parser.parse_args()


def compare(args: argparse.Namespace, work: Path) -> int:
    (work / "vendors").mkdir()
    (work / "vendors" / args.icd.name).write_bytes(args.icd.read_bytes())
    config = f"[agent]\ncompile_workers = {args.jobs}\nsuites.piglit.folder = '{args.piglit}'\n"
    (work / "config.toml").write_text(config)
    env = os.environ | {
        "OCL_ICD_VENDORS": f"{work}/vendors/",
        "POCL_CACHE_DIR": os.environ.get("POCL_CACHE_DIR", f"{work}/pocl"),
        "FARM_COORDINATOR": "embedded",
        "FARM_CONFIG": f"{work}/config.toml",
        "FARM_DATA_DIR": f"{work}/data",
    }
    ours = [args.farm, "submit", "conformance", "piglit"]
    theirs = [args.runner, "run", "--piglit-folder", args.piglit, "--profile", "cl"]
    theirs += ["--jobs", str(args.jobs), "--timeout", "600"]
    if args.only:
        ours += ["--filter", re.escape(args.only)]
        theirs += ["--include-tests", args.only]
    ratios = []
    for number in range(args.rounds):
        own_wall = timed("farm", ours, env)
        peer_wall = timed("deqp-runner", [*theirs, "--output", f"{work}/peer{number}"], env)
        ratios.append(own_wall / peer_wall)
    print(f"farm takes {statistics.median(ratios):.3f} times deqp-runner's wall time (median)")

    export = [args.farm, "export", "last", "--format", "deqp", "--out", f"{work}/farm"]
    subprocess.run(export, env=env, check=True, capture_output=True)
    own, other = read_statuses(work / "farm"), read_statuses(work / f"peer{args.rounds - 1}")
    differing = [name for name in sorted(own | other) if own.get(name) != other.get(name)]
    for name in differing:
        print(f"{name}: {own.get(name)} in farm, {other.get(name)} in deqp-runner")
    print(f"{len(differing)} of {len(own | other)} tests and subtests differ")
    return int(bool(differing))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(compare(parse_arguments(), Path(folder)))
