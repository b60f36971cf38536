"""How fast the tuned built-in SGEMM is, beside CLBlast and the vendor's BLAS.

Set OCL_ICD_VENDORS so that there is one device. Needs numpy and pyopencl; on a GPU, torch.
"""

from __future__ import annotations

import statistics
import time

from common import arguments, cold_farm, gflops, matrices, row, time_kernels


def cublas(size: int, rounds: int) -> float:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    a, b, c = (torch.from_numpy(matrix).cuda() for matrix in matrices(size))
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(rounds + 5)]
    # Queued without waiting, so that Python's own time falls outside the events.
    for start, end in events:
        start.record()
        c.addmm_(a, b, alpha=2, beta=0.5)
        end.record()
    torch.cuda.synchronize()
    return gflops(size, statistics.median(s.elapsed_time(e) / 1e3 for s, e in events[5:]))


def openblas(size: int, rounds: int) -> float:
    a, b, c = matrices(size)
    times = []
    for _ in range(rounds + 5):
        started = time.perf_counter()
        a.dot(b, out=c)
        times.append(time.perf_counter() - started)
    return gflops(size, statistics.median(times[5:]))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--size", type=int, default=1024)
    parser.add_argument("--budget", default="60s", help="for each of the two kernels")
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    flags = ["--shape", "x".join([str(args.size)] * 3), "--budget", args.budget]

    with cold_farm(args.farm) as farm:
        # Only a kernel of one launch can be timed as CLBlast's is.
        own, seconds = farm.tune_xgemm("--where", "SPLIT == 0", *flags)
        builtin = farm.winner()
        print(f"{own['device']['name']}, driver {own['device']['driver']}, size {args.size}")
        print(f"built-in: {own['counts']} in {seconds:.1f} s, {builtin.launch['parameters']}")
        theirs, seconds = farm.tune_xgemm("--kernel", "clblast", *flags)
        tuned = farm.winner()
        print(f"CLBlast: {theirs['counts']} in {seconds:.1f} s, {tuned.launch['parameters']}")
    shipped = tuned.with_clblast_parameters(theirs["shapes"][0]["start"]["parameters"])

    names = ["built-in, tuned", "CLBlast's Xgemm, tuned by farm", "CLBlast's Xgemm, as shipped"]
    speeds = time_kernels([builtin, tuned, shipped], args.rounds)
    vendor = cublas if own["device"]["type"] == "gpu" else openblas
    row("kernel", "GFLOPS", "built-in over it")
    for name, speed in zip(
        [*names, vendor.__name__], [*speeds, vendor(args.size, args.rounds)], strict=True
    ):
        row(name, speed, speeds[0] / speed)


if __name__ == "__main__":
    main()
