"""How fast `farm submit fuzz` checks kernels, and how soon it finds each bug of miscompiles.toml.

Set OCL_ICD_VENDORS so that there is one device, which for `--planted` is PoCL's. A first job finds
the driver's commonest bugs, so that the measured ones steer away from them, as a farm's nights do.
"""

from __future__ import annotations

import json
import shutil
import statistics
import subprocess
import time
import tomllib
from pathlib import Path
from typing import Any

from common import Farm, arguments, cold_farm, row

MOST_SECONDS = 300


def fuzz(farm: Farm, *flags: str) -> dict[str, Any]:
    """Findings make the command fail, so its exit code is no error."""
    command = farm.command("submit", "fuzz", *flags, "--json")
    done = subprocess.run(command, env=farm.environment(), capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(done.stderr)
    return dict(json.loads(done.stdout))


def measure(farm: Farm, budget: str) -> None:
    job = fuzz(farm, "--budget", budget)
    (report,) = [part["fuzzing"] for part in job["classes"]]
    row("kernels a second", 1000 * report["cases"] / report["fuzzed_ms"])
    row("  lines of each", report["lines"] / report["cases"])
    results = farm.lines("results", job["id"], "--all")
    seconds = [line["duration_ms"] / 1000 for line in results if line["stage"] == "shrink"]
    lines = [found["source"].count("\n") for found in job["findings"] if not found["known"]]
    for name, values in ("seconds to shrink", seconds), ("lines of a new finding", lines):
        if values:
            row(f"{name}: median, least, most", statistics.median(values), min(values), max(values))


def plant(farm: Farm, fault_driver: Path, bug: str) -> Path:
    build = farm.folder / bug
    build.mkdir()
    shutil.copy(fault_driver, build / "libfault.so")
    (build / "fault.icd").write_text("./libfault.so\n")
    (build / "driver.env").write_text('POCL_FAULTS="$BUILD/rules"\n')
    (build / "rules").write_text(f"source miscompile {bug}\n")
    return build


def hunt(farm: Farm, build: Path) -> None:
    """The bug is found once a new finding is right on the driver without it."""
    started = time.monotonic()
    job = fuzz(farm, "--driver", str(build), "--against", "installed", "--detach")
    found: list[Any] = []
    while not found and time.monotonic() - started < MOST_SECONDS:
        time.sleep(2)
        (job,) = farm.lines("status", job["id"])
        found = [one for one in job["findings"] if one["right_on"] and not one["known"]]
    kernels = sum(part["fuzzing"]["cases"] for part in job["classes"])
    seconds = round(time.monotonic() - started) if found else "not found"
    row(build.name, seconds, kernels, *(repr(one["source"]) for one in found))
    farm.lines("cancel", job["id"])
    farm.lines("delete", job["id"])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--first-budget", default="5m")
    parser.add_argument("--budget", default="1m")
    parser.add_argument("--planted", type=Path, help="libfarm_fault_icd.so")
    parser.add_argument("--only", nargs="*", help="names of planted bugs")
    args = parser.parse_args()
    with cold_farm(args.farm) as farm:
        measure(farm, args.first_budget)
        if not args.planted:
            measure(farm, args.budget)
            return
        listed = tomllib.loads(Path(__file__).with_name("miscompiles.toml").read_text())
        for bug in args.only or [bug["name"] for bug in listed["bug"]]:
            hunt(farm, plant(farm, args.planted, bug))


if __name__ == "__main__":
    main()
