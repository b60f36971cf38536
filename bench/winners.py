"""How often the winner is the true best, on a host that other processes keep busy.

Each configuration does a known amount of work, so the true best is known without measuring it.
"""

import os
import random
import subprocess
import sys

from common import Farm, arguments, cold_farm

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


def tune(farm: Farm, number: int) -> tuple[float, bool]:
    """One job's winner's work over the best's, and whether the job said it was disturbed."""
    groups, least = PROBLEMS[number % len(PROBLEMS)]
    steps = [round(least * share) for share in WORK]
    random.Random(number).shuffle(steps)
    spec = farm.folder / "work.toml"
    spec.write_text(
        f'source = "work.cl"\nkernel = "work"\nglobal = [{groups}]\nlocal = [1]\n'
        f"parameters.STEPS = {[-count for count in steps]}\n"
        f'args = [{{ name = "out", type = "uint", size = {groups}, expect = "i" }}]\n'
    )
    (job,) = farm.lines("submit", "tune", str(spec), "--fresh")
    shape = job["classes"][0]["shapes"][0]
    said = [shape["winner"].get("disturbed", ""), *shape.get("remarks", [])]
    return -shape["winner"]["parameters"]["STEPS"] / least, any(said)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--jobs", type=int, default=50)
    options = parser.parse_args()
    jobs = options.jobs
    loads = [STEADY_LOAD, BURSTY_LOAD] * max(1, len(os.sched_getaffinity(0)) // 2)
    others = [subprocess.Popen([sys.executable, "-c", load]) for load in loads]
    try:
        with cold_farm(options.farm) as farm:
            # The values are negative so that the rule for ties favours the slowest, not the best.
            (farm.folder / "work.cl").write_text(SOURCE.replace("STEPS", "-(STEPS)"))
            results = [tune(farm, number) for number in range(jobs)]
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
