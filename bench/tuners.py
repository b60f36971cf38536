"""How many configurations of CLBlast's SGEMM at 1024^3 farm, CLBlast's tuner and Kernel Tuner
verify in a second, and whose winner is faster.

Set OCL_ICD_VENDORS so that there is one device. Needs numpy, pyopencl and kernel_tuner.
Every time is a whole command's, start-up included, with the drivers' caches off.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from common import (
    Gemm,
    Parameters,
    arguments,
    cold_farm,
    matrices,
    require_one_device,
    row,
    time_kernels,
)

SIZE = 1024
# In the order in which CLBlast's tuner prints them.
NAMES = "GEMMK MWG NWG KWG MDIMC NDIMC MDIMA NDIMB KWI VWM VWN STRM STRN SA SB KREG".split()
# A configuration as one number, to name a list of them in farm's --where. The modulus is
# large so that no other configuration shares a key.
KEY = "(" * (len(NAMES) - 1) + ")%1000000000039*131+".join(NAMES)
BUCKETS = 16


@dataclass
class Verified:
    parameters: Parameters
    gflops: float
    seconds_in: float


def clblast_tuner(program: str, threads: str, seconds: float) -> list[Verified]:
    """The configurations that it verifies within the time, or until it ends."""
    command = ["timeout", "-s", "KILL", str(seconds), "stdbuf", "-oL", os.path.abspath(program)]
    verified = []
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        with subprocess.Popen(
            [*command, "-threads", threads], cwd=folder, stdout=subprocess.PIPE, text=True
        ) as tuner:
            for line in tuner.stdout or []:
                cells = line.split("|")
                if "results match" in line:
                    parameters = dict(zip(NAMES, map(int, cells[3].split()), strict=True))
                    speed = float(cells[8])
                    verified.append(Verified(parameters, speed, time.monotonic() - started))
                elif len(cells) > 3 and cells[1].strip().isdigit():
                    print("CLBlast's tuner did not verify:", *line.split(), file=sys.stderr)
    return verified


def rate(verified: list[Verified]) -> float:
    """Up to its last result, which leaves out the work that the deadline cut short."""
    return len(verified) / verified[-1].seconds_in if verified else 0.0


def steady_row(tuner: str, ends: list[float]) -> None:
    """The rate without the start and the finish, given when each result came, in seconds."""
    if len(ends) > 1:
        span = max(ends) - min(ends)
        row(f"{tuner}, first result to last", len(ends) - 1, span, (len(ends) - 1) / span)


def tuner_row(name: str, verified: list[Verified]) -> None:
    row(name, len(verified), verified[-1].seconds_in if verified else 0.0, rate(verified))


def run_clblast_tuner(args: argparse.Namespace) -> tuple[dict[str, list[Verified]], list[Verified]]:
    """Its short try at each thread count, and its long run at the best of them."""
    if args.keep and args.keep.exists():
        kept, long = json.loads(args.keep.read_text())
        tries = {threads: [Verified(**one) for one in found] for threads, found in kept.items()}
        return tries, [Verified(**one) for one in long]
    tries = {n: clblast_tuner(args.tuner, n, args.try_seconds) for n in args.threads.split(",")}
    best = max(tries, key=lambda threads: rate(tries[threads]))
    runs = tries, clblast_tuner(args.tuner, best, max(args.rate_seconds, args.winner_seconds))
    if args.keep:
        args.keep.write_text(json.dumps(runs, default=asdict))
    return runs


def only(configurations: list[Parameters]) -> list[str]:
    """Flags that narrow farm's search to these configurations."""
    flags = []
    for name in NAMES:
        flags += ["--where", f"{name} in {sorted({p[name] for p in configurations})}"]
    keys = sorted({eval(KEY, dict(p)) for p in configurations})
    # An expression's length is limited, so the list is spread over several.
    for bucket in range(BUCKETS):
        own = [key for key in keys if key % BUCKETS == bucket] or [-1]
        flags += ["--where", f"({KEY}) % {BUCKETS} != {bucket} || {KEY} in {own}"]
    return flags


def measure_farm(binary: str, name: str, flags: list[str], same: list[Parameters] | None) -> Gemm:
    """Counts only the passes among `same`, if that is given."""
    with cold_farm(binary) as farm:
        report, seconds = farm.tune_xgemm(*flags)
        ends = [
            result["elapsed_ms"] / 1e3
            for result in farm.lines("results", "last")
            if result["status"] == "pass" and (same is None or result["parameters"] in same)
        ]
        row(f"farm, {name}, {report['counts']}", len(ends), seconds, len(ends) / seconds)
        steady_row("farm", ends)
        return farm.winner()


def compare_winners(args: argparse.Namespace, theirs: list[Verified]) -> None:
    with cold_farm(args.farm) as farm:
        report, seconds = farm.tune_xgemm("--kernel", "clblast", "--budget", args.budget)
        ours = farm.winner()
    # It ranks by two runs on the host's clock, so its runners-up are timed again too.
    leaders = [one.parameters for one in sorted(theirs, key=lambda one: -one.gflops)[:8]]
    others = [report["shapes"][0]["start"]["parameters"], *leaders]
    speeds = time_kernels([ours, *map(ours.with_clblast_parameters, others)], args.rounds)
    row("winner", "seconds", "GFLOPS")
    row(f"farm's, of {report['counts']}: {ours.launch['parameters']}", seconds, speeds[0])
    row("as shipped", "", speeds[1])
    row(f"CLBlast's tuner's, of {len(theirs)}: {leaders[0]}", theirs[-1].seconds_in, speeds[2])
    row(f"the fastest of its best {len(leaders)}", "", max(speeds[2:]))


def measure_kernel_tuner(gemm: Gemm, configurations: list[Parameters], seconds: float) -> None:
    import kernel_tuner

    a, b, c = matrices(SIZE)
    values = [np.int32(SIZE)] * 3 + [np.float32(2)] * 2 + [a, b, c] + [np.int32(0)] * 2
    # It is given the configurations as one parameter, so that it spends no time on the space.
    chosen = [p for p in configurations if p["GEMMK"] == 0]
    source = gemm.bare_source()

    def code(tuned: Parameters) -> str:
        return "".join(f"#define {k} {v}\n" for k, v in chosen[tuned["ID"]].items()) + source

    def threads(tuned: Parameters) -> tuple[int, int]:
        p = chosen[tuned["ID"]]
        return SIZE // p["MWG"] * p["MDIMC"], SIZE // p["NWG"] * p["NDIMC"]

    space = {"ID": list(range(len(chosen)))}
    space |= {f"block_size_{axis}": [8, 16, 32] for axis in "xy"}
    restrictions = [
        f"block_size_{axis} == {[p[name] for p in chosen]}[ID]"
        for axis, name in [("x", "MDIMC"), ("y", "NDIMC")]
    ]
    answer = (2 * b.T.astype(np.float64) @ a + 2 * c).astype(np.float32)
    started = time.monotonic()
    results, _ = kernel_tuner.tune_kernel(
        "Xgemm",
        code,
        threads,
        values,
        space,
        lang="OpenCL",
        restrictions=restrictions,
        answer=[None] * 7 + [answer, None, None],
        atol=1e-3,
        compiler_options=[gemm.launch["options"]],
        iterations=2,
        strategy="random_sample",
        strategy_options={"fraction": 1.0, "time_limit": seconds},
        quiet=True,
    )
    took = time.monotonic() - started
    passed = [result for result in results if isinstance(result.get("time"), float)]
    row(f"Kernel Tuner, {len(results)} of the same", len(passed), took, len(passed) / took)
    ends = [datetime.fromisoformat(result["timestamp"]).timestamp() for result in passed]
    steady_row("Kernel Tuner", ends)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("tuner", help="CLBlast's clblast_tuner_xgemm, from a version with -threads")
    parser.add_argument("--threads", default="1,4,16", help="the counts to choose its best from")
    parser.add_argument("--try-seconds", type=float, default=20, help="for each of those")
    parser.add_argument("--rate-seconds", type=float, default=120, help="for the compared set")
    parser.add_argument("--sample-seconds", type=float, default=30, help="for Kernel Tuner")
    parser.add_argument("--winner-seconds", type=float, default=0, help="for its winner, if any")
    parser.add_argument("--budget", default="20s", help="farm's, for its winner")
    parser.add_argument("--rounds", type=int, default=201, help="for timing the winners")
    parser.add_argument("--keep", type=Path, help="a file to save its results in, or reuse")
    args = parser.parse_args()
    require_one_device(args.farm)

    tries, theirs = run_clblast_tuner(args)
    row("tuner", "verified", "seconds", "a second")
    for threads, found in tries.items():
        tuner_row(f"CLBlast's, {threads} threads, short try", found)
    compared = [one for one in theirs if one.seconds_in <= args.rate_seconds]
    tuner_row("CLBlast's, at the best of those", compared)
    steady_row("CLBlast's", [one.seconds_in for one in compared])

    same = list({str(one.parameters): one.parameters for one in compared}.values())
    flags = ["--kernel", "clblast", "--strategy", "exhaustive", *only(same)]
    gemm = measure_farm(args.farm, f"the same {len(same)}", flags, same)
    measure_farm(args.farm, "its own kernel", ["--budget", args.budget], None)
    if args.winner_seconds:
        compare_winners(args, theirs)
    # Last, because one wrong result makes it raise.
    measure_kernel_tuner(gemm, same, args.sample_seconds)


if __name__ == "__main__":
    main()
