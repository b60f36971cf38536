"""How often the winner is the true best, on a host that other processes keep busy.

Each configuration does a known amount of work, so the true best is known without measuring it.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from common import FARM

SOURCE = """
kernel void work(global uint *out) {
    uint state = get_global_id(0) + 1;
    for (int step = 0; step < STEPS; step++) state = (state ^ state >> 7) * 2654435761u;
    out[get_global_id(0)] = get_global_id(0) + (state == 0);
}
"""
# Each one's work over the best's.
WORK = [1.0, 1.03, 1.05, 1.08, 1.12, 1.2, 1.4, 2.0]
# Work-groups of one item each, and the best's steps: from about half a millisecond to ten.
PROBLEMS = [(1, 400_000), (1, 4_000_000), (64, 12_000), (64, 120_000)]
STEADY_LOAD = "while True: pass"
BURSTY_LOAD = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0.02, 0.6)
    while time.monotonic() < end: pass
    time.sleep(random.uniform(0.02, 0.3))
"""


def tune(folder: Path, number: int) -> tuple[float, bool]:
    """Runs one job. Gives its winner's work over the best's, and whether it said it was disturbed."""
    groups, least = PROBLEMS[number % len(PROBLEMS)]
    steps = [round(least * share) for share in WORK]
    random.Random(number).shuffle(steps)
    (folder / "work.toml").write_text(
        f'source = "work.cl"\nkernel = "work"\nglobal = [{groups}]\nlocal = [1]\n'
        f"parameters.STEPS = {[-count for count in steps]}\n"
        f'args = [{{ name = "out", type = "uint", size = {groups}, expect = "i" }}]\n'
    )
    command = [str(FARM), "submit", "tune", str(folder / "work.toml"), "--fresh", "--json"]
    settings = {**os.environ, "FARM_DATA_DIR": str(folder / "data")}
    job = subprocess.run(command, env=settings, check=True, capture_output=True, text=True)
    shape = json.loads(job.stdout)["classes"][0]["shapes"][0]
    said = [shape["winner"].get("disturbed", ""), *shape.get("remarks", [])]
    return -shape["winner"]["parameters"]["STEPS"] / least, any(said)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=50)
    jobs = parser.parse_args().jobs
    loads = [STEADY_LOAD, BURSTY_LOAD] * max(1, len(os.sched_getaffinity(0)) // 2)
    others = [subprocess.Popen([sys.executable, "-c", load]) for load in loads]
    try:
        with tempfile.TemporaryDirectory() as name:
            # The values are negative so that the rule for ties favours the slowest, not the best.
            (Path(name) / "work.cl").write_text(SOURCE.replace("STEPS", "-(STEPS)"))
            results = [tune(Path(name), number) for number in range(jobs)]
    finally:
        for process in others:
            process.kill()
    missed = [(work, said) for work, said in results if work > 1.02]
    print(f"{jobs - len(missed)} of {jobs} winners are within 2% of the best")
    print(f"{sum(said for _, said in results)} jobs say that they were disturbed")
    for work, said in missed:
        print(f"missed by {work - 1:.0%}, and {'said' if said else 'did not say'} so")


if __name__ == "__main__":
    main()
