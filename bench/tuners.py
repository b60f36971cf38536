"""How many configurations of CLBlast's SGEMM at 1024^3 farm, CLBlast's tuner and Kernel Tuner
verify in a second, and whose winner is faster.

Set OCL_ICD_VENDORS so that there is one device. Needs numpy, pyopencl and kernel_tuner.
Every time is a whole command's, start-up included, with the drivers' caches off.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass

import numpy as np
from common import Gemm, Parameters, arguments, cold_farm, matrices, row, time_kernels

SIZE = 1024
# In the order in which CLBlast's tuner prints them.
NAMES = "GEMMK MWG NWG KWG MDIMC NDIMC MDIMA NDIMB KWI VWM VWN STRM STRN SA SB KREG".split()
# A configuration as one number, to name a list of them in farm's --where.
KEY = "".join(["("] * (len(NAMES) - 1)) + ")%99991*131+".join(NAMES)
BUCKETS = 16


@dataclass
class Verified:
    parameters: Parameters
    milliseconds: float
    seconds_in: float


def clblast_tuner(program: str, threads: int, seconds: float) -> list[Verified]:
    """The configurations that it verifies within the time, or until it ends."""
    command = ["timeout", "-s", "KILL", str(seconds), "stdbuf", "-oL", os.path.abspath(program)]
    verified = []
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        with subprocess.Popen(
            [*command, "-threads", str(threads)], cwd=folder, stdout=subprocess.PIPE, text=True
        ) as tuner:
            for line in tuner.stdout or []:
                if "results match" in line:
                    cells = line.split("|")
                    parameters = dict(zip(NAMES, map(int, cells[3].split()), strict=True))
                    took = float(cells[7].split()[0])
                    verified.append(Verified(parameters, took, time.monotonic() - started))
    return verified


def rate(verified: list[Verified]) -> float:
    """Up to its last result, which leaves out the work that the deadline cut short."""
    return len(verified) / verified[-1].seconds_in if verified else 0.0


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


def kernel_tuner_rate(gemm: Gemm, configurations: list[Parameters], seconds: float) -> float:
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
    passed = [result for result in results if isinstance(result.get("time"), float)]
    return len(passed) / (time.monotonic() - started)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("tuner", help="CLBlast's clblast_tuner_xgemm, from a version with -threads")
    parser.add_argument("--threads", default="1,4,16", help="the counts to choose its best from")
    parser.add_argument("--try-seconds", type=float, default=20, help="for each of those")
    parser.add_argument("--rate-seconds", type=float, default=120, help="for the compared set")
    parser.add_argument("--winner-seconds", type=float, default=0, help="for its winner, if any")
    parser.add_argument("--budget", default="20s", help="farm's, for its winner")
    parser.add_argument("--rounds", type=int, default=201, help="for timing the winners")
    args = parser.parse_args()

    row("tuner", "verified", "a second")
    rates = {}
    for threads in map(int, args.threads.split(",")):
        found = clblast_tuner(args.tuner, threads, args.try_seconds)
        rates[threads] = rate(found)
        row(f"CLBlast's, {threads} threads, short try", len(found), rates[threads])
    best = max(rates, key=lambda threads: rates[threads])
    theirs = clblast_tuner(args.tuner, best, max(args.rate_seconds, args.winner_seconds))
    compared = [one for one in theirs if one.seconds_in <= args.rate_seconds]
    same = list({str(one.parameters): one.parameters for one in compared}.values())
    row(f"CLBlast's, {best} threads", len(compared), rate(compared))

    with cold_farm(args.farm) as farm:
        flags = ["--kernel", "clblast", "--strategy", "exhaustive", *only(same)]
        report, seconds = farm.tune_xgemm(*flags)
        passed = [r for r in farm.lines("results", "last") if r["status"] == "pass"]
        count = sum(result["parameters"] in same for result in passed)
        row(f"farm, the same configurations, {report['counts']}", count, count / seconds)
        searching = (passed[-1]["elapsed_ms"] - passed[0]["elapsed_ms"]) / 1e3
        row("farm, from its first result to its last", len(passed), len(passed) / searching)
        gemm = farm.winner()
    with cold_farm(args.farm) as farm:
        report, seconds = farm.tune_xgemm("--budget", args.budget)
        count = report["counts"]["pass"]
        row(f"farm, its own kernel for {args.budget}", count, count / seconds)

    if args.winner_seconds:
        with cold_farm(args.farm) as farm:
            report, seconds = farm.tune_xgemm("--kernel", "clblast", "--budget", args.budget)
            ours = farm.winner()
        # It prints times to 0.01 ms, so all that share its best time are timed again.
        fastest = min(one.milliseconds for one in theirs)
        winners = [one.parameters for one in theirs if one.milliseconds == fastest][:12]
        others = [report["shapes"][0]["start"]["parameters"], *winners]
        speeds = time_kernels([ours, *map(gemm.with_clblast_parameters, others)], args.rounds)
        row("winner", "seconds", "GFLOPS")
        row(f"farm's, of {report['counts']}: {ours.launch['parameters']}", seconds, speeds[0])
        row("as shipped", "", speeds[1])
        row(f"CLBlast's tuner's, of {len(theirs)}", theirs[-1].seconds_in, max(speeds[2:]))

    row("Kernel Tuner, a sample of the same", "", kernel_tuner_rate(gemm, same, args.try_seconds))


if __name__ == "__main__":
    main()
