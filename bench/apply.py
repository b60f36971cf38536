"""Captures a program, tunes it, and runs it by turns alone and under `farm apply`.

    python bench/apply.py --budget 2m -- python bench/opencv_pipeline.py

It gives each kernel's device time, the whole run's, and whether the outputs are the same. Set
OCL_ICD_VENDORS so that the first platform is the one to measure. It needs a C compiler and OpenCL's
headers, or else `--timer` with device_time.c already built.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path

from common import Farm, arguments, cold_farm, row


def tune(farm: Farm, command: list[str], flags: list[str]) -> str:
    """Returns the tuned folder."""
    capture, tuned = str(farm.folder / "app.capture"), str(farm.folder / "tuned")
    for words in [
        ["capture", "--limit", "4GiB", "--out", capture, "--", *command],
        ["submit", "tune", capture, *flags],
        ["export", "last", "--out", tuned],
    ]:
        began = time.monotonic()
        subprocess.run(farm.command(*words), env=farm.environment(), check=True)
        print(f"farm {words[0]} took {time.monotonic() - began:.0f} s.\n", flush=True)
    return tuned


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--budget", default="2m")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--timer", help="device_time.c, built as a shared library")
    parser.add_argument(
        "--also", action="append", default=[], help="another command to apply it to"
    )
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    # The program runs as it would for its user, with its driver's caches.
    for name in ["CUDA_CACHE_DISABLE", "PYOPENCL_NO_CACHE"]:
        del os.environ[name]
    with cold_farm(args.farm) as farm:
        timer = args.timer or str(farm.folder / "device_time.so")
        if not args.timer:
            source = str(Path(__file__).with_name("device_time.c"))
            subprocess.run(["cc", "-shared", "-fPIC", "-o", timer, source, "-lOpenCL"], check=True)
        tuned = tune(farm, args.command, ["--budget", args.budget])
        for command in [args.command, *(other.split() for other in args.also)]:
            print(" ".join(command))
            compare(farm, tuned, command, timer, args.rounds)


def compare(farm: Farm, tuned: str, command: list[str], timer: str, rounds: int) -> None:
    times = farm.folder / "times"
    timed = ["env", f"LD_PRELOAD={timer}", f"DEVICE_TIME_FILE={times}", *command]
    sides = [[], farm.command("apply", tuned, "--")]
    outputs: set[bytes] = set()

    def run(words: list[str]) -> float:
        began = time.monotonic()
        done = subprocess.run(words, env=farm.environment(), capture_output=True, check=True)
        outputs.add(done.stdout)
        return time.monotonic() - began

    def kernel_ms(side: list[str]) -> dict[str, float]:
        times.write_text("")
        run([*side, *timed])
        sums: dict[str, float] = defaultdict(float)
        for name, nanoseconds in map(str.split, times.read_text().splitlines()):
            sums[name] += int(nanoseconds) / 1e6
        return {**sums, "all kernels": sum(sums.values())}

    first = [run([*side, *command]) for side in sides]
    kernels = [[kernel_ms(side) for side in sides] for _ in range(rounds)]
    walls = [[run([*side, *command]) for side in sides] for _ in range(rounds)]
    row("", "alone", "applied", "gain, median", "least", "most")
    pairs = {name: [[own[name] for own in both] for both in kernels] for name in kernels[0][0]}
    for name, own in {**pairs, "whole run, s": walls, "first run, s": [first]}.items():
        gains = sorted(alone / applied for alone, applied in own)
        medians = [statistics.median(side) for side in zip(*own, strict=True)]
        row(name, *medians, statistics.median(gains), gains[0], gains[-1])
    proof = farm.command("apply", tuned, "--compare", "--", *command)
    report = subprocess.run(proof, env=farm.environment(), capture_output=True).stderr.decode()
    same = "the same" if len(outputs) == 1 else "NOT THE SAME"
    print(f"The outputs are {same}. {report.splitlines()[-1]}\n", flush=True)


if __name__ == "__main__":
    main()
