"""How fast farm tunes at real sizes: large buffers, several shapes, and the same job again.

Give --farm several times to compare builds in one run. Set OCL_ICD_VENDORS so that there is one
device. The saxpy case also runs Kernel Tuner, which needs kernel_tuner and pyopencl.
"""

import argparse
import statistics
import time
from typing import Any

import numpy as np

from common import Farm, cold_farm, row

SAXPY = """
kernel void saxpy(int n, float a, global const float *x, global float *y) {
    int first = get_group_id(0) * LX * WPT + get_local_id(0);
    for (int w = 0; w < WPT; w++) {
        int i = first + w * LX;
        if (i < n) y[i] += a * x[i];
    }
}

kernel void plainly(int n, float a, global const float *x, global float *y) {
    y[get_global_id(0)] += a * x[get_global_id(0)];
}
"""
SPACE = {"LX": list(range(32, 992, 32)), "WPT": list(range(1, 9))}
SAXPY_SPEC = """source = "saxpy.cl"
kernel = "saxpy"
global = ["ceil_div(N, LX * WPT) * LX"]
local = ["LX"]
problem.N = {size}
reference = {{ kernel = "plainly", global = ["N"] }}
parameters = {{ LX = {LX}, WPT = {WPT} }}
args = [
    {{ name = "n", type = "int", value = "N" }},
    {{ name = "a", type = "float", value = 2.5 }},
    {{ name = "x", type = "float", size = "N", fill = "random" }},
    {{ name = "y", type = "float", size = "N", fill = "random", output = true }},
]
"""
FOUR_SHAPES = ["1024x1024x1024", "512x512x512", "2048x1024x512", "768x768x3072"]


def passes(farm: Farm) -> list[Any]:
    return [result for result in farm.lines("results", "last") if result["status"] == "pass"]


def kernel_tuner_rate(size: int, seconds: int) -> float:
    import kernel_tuner

    x, y = np.random.default_rng(0).random((2, size), dtype=np.float32)
    started = time.monotonic()
    results, _ = kernel_tuner.tune_kernel(
        "saxpy",
        SAXPY,
        size,
        [np.int32(size), np.float32(2.5), x, y],
        SPACE,
        lang="OpenCL",
        block_size_names=["LX"],
        grid_div_x=["LX", "WPT"],
        answer=[None, None, None, y + 2.5 * x],
        atol=1e-5,
        strategy="random_sample",
        strategy_options={"fraction": 1.0, "time_limit": seconds},
        quiet=True,
    )
    return len(results) / (time.monotonic() - started)


def saxpy(args: argparse.Namespace) -> None:
    for power in [24, 27]:
        for binary in args.farm:
            with cold_farm(binary) as farm:
                spec = farm.folder / "saxpy.toml"
                spec.with_suffix(".cl").write_text(SAXPY)
                spec.write_text(SAXPY_SPEC.format(size=2**power, **SPACE))
                started = time.monotonic()
                farm.lines("submit", "tune", str(spec), "--budget", f"{args.seconds}s")
                took, ends = time.monotonic() - started, [it["elapsed_ms"] for it in passes(farm)]
                rate = f"{len(ends) / max(ends) * 1e3:.1f} a second, first at {min(ends)} ms"
                row(f"saxpy on 2^{power}", binary, f"{len(ends)} verified, {rate}, {took:.1f} s")
        if not args.no_peer:
            rate = f"{kernel_tuner_rate(2**power, args.seconds):.2f} a second"
            row(f"saxpy on 2^{power}", "Kernel Tuner", rate)


def dgemm(args: argparse.Namespace) -> None:
    for binary in args.farm:
        with cold_farm(binary) as farm:
            flags = ["--precision", "double", "--shape", "4096x4096x4096"]
            _, took = farm.tune_xgemm(*flags, "--budget", f"{args.seconds}s")
            ends = [result["elapsed_ms"] for result in passes(farm)]
            row("DGEMM", binary, f"{len(ends)} verified, first at {min(ends)} ms, {took:.1f} s")


def shapes(args: argparse.Namespace) -> None:
    flags = ["--strategy", "random", "--trials", str(args.trials), "--budget", "10m", "--fresh"]
    for binary in args.farm:
        with cold_farm(binary) as farm:
            one, again = (farm.tune_xgemm(*flags, "--shape", FOUR_SHAPES[0])[1] for _ in range(2))
        with cold_farm(binary) as farm:
            _, four = farm.tune_xgemm(*flags, *(f"--shape={shape}" for shape in FOUR_SHAPES))
        row("one shape", binary, f"{one:.1f} s")
        row("the same job again", binary, f"{again:.1f} s, {one / again:.2f} times as fast")
        row("four shapes", binary, f"{four:.1f} s, {four / one:.2f} times as long")


def leader(args: argparse.Namespace) -> None:
    """A configuration's time is the median of all runs' searches. The first run is a long one."""
    for size, seconds in [(1024, 5), (4096, 10)]:
        runs = []
        for seed in range(args.runs + 1):
            with cold_farm(args.farm[0]) as farm:
                flags = ["--budget", f"{seconds * (1 if seed else 4)}s", "--seed", str(seed)]
                farm.tune_xgemm("--shape", f"{size}x{size}x{size}", *flags)
                runs.append(passes(farm))
        samples: dict[str, list[float]] = {}
        for result in (result for run in runs for result in run):
            samples.setdefault(str(result["parameters"]), []).append(result["time_ms"])
        times = {name: statistics.median(own) for name, own in samples.items()}
        in_time = [[it for it in run if it["elapsed_ms"] <= seconds * 1e3] for run in runs[1:]]
        leaders = [min(run, key=lambda result: result["time_ms"]) for run in in_time]
        gaps = sorted(times[str(it["parameters"])] / min(times.values()) - 1 for it in leaders)
        close = f"{sum(gap <= 0.02 for gap in gaps)} of {len(gaps)} within 2% after {seconds} s"
        row(f"leader at {size}", close, " ".join(f"{gap:.1%}" for gap in gaps))
        row("best known", min(times.values()), min(times, key=times.__getitem__))


def main() -> None:
    cases = {case.__name__: case for case in [saxpy, dgemm, shapes, leader]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--farm", action="append", help="a binary to measure")
    parser.add_argument("--seconds", type=int, default=15, help="the budget for saxpy and dgemm")
    parser.add_argument("--trials", type=int, default=150, help="for each of the shapes")
    parser.add_argument("--runs", type=int, default=10, help="of the leader's search")
    parser.add_argument("--no-peer", action="store_true", help="leave Kernel Tuner out")
    args = parser.parse_args()
    args.farm = args.farm or ["target/release/farm"]
    for name in args.cases:
        cases[name](args)


if __name__ == "__main__":
    main()
