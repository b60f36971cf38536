"""The exported GEMM library beside cuBLAS or OpenBLAS, and CLBlast, on shapes that it never saw.

The sides' logarithms and the layouts are drawn evenly. All are timed alike: by the host's clock,
over calls that are queued back to back. Set OCL_ICD_VENDORS so that there is one device. Needs a C
compiler, the OpenCL headers, numpy and CLBlast; on a GPU, torch.
"""

import ctypes
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common import arguments, cold_farm, require_one_device, row
from shapes import TYPES, check, pointers, seconds_a_call

Values = np.typing.NDArray[Any]


class Problem(NamedTuple):
    bits: int
    m: int
    n: int
    k: int
    transpose_a: int
    transpose_b: int

    def in_c(self) -> ctypes.Array[ctypes.c_int]:
        return (ctypes.c_int * 6)(*self)

    def operands(self, values: Values) -> tuple[Values, Values]:
        a, b = values[: self.m * self.k], values[: self.k * self.n]
        a = a.reshape(self.k, self.m).T if self.transpose_a else a.reshape(self.m, self.k)
        return a, b.reshape(self.n, self.k).T if self.transpose_b else b.reshape(self.k, self.n)


Side = Callable[[Problem, int], None]


def cublas(loop: ctypes.CDLL, values: Values, precision: str) -> Side:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    tensors = [torch.from_numpy(values).cuda() for _ in range(3)]
    handle = ctypes.c_void_p(torch.cuda.current_blas_handle())
    gemm = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.split('.')[0]}").cublasGemmEx

    def calls(problem: Problem, count: int) -> None:
        on_device = pointers([tensor.data_ptr() for tensor in tensors])
        types = TYPES[precision][1:]
        check(loop.call_cublas(gemm, handle, on_device, *types, problem.in_c(), count))
        torch.cuda.synchronize()

    return calls


def openblas(values: Values) -> Side:
    # NumPy would take a product of an array with itself for a symmetric one.
    others, room = values.copy(), np.empty_like(values)

    def calls(problem: Problem, count: int) -> None:
        a, b = problem.operands(values)[0], problem.operands(others)[1]
        c = room[: problem.m * problem.n].reshape(problem.m, problem.n)
        for _ in range(count):
            a.dot(b, out=c)

    return calls


def check_answer(loop: ctypes.CDLL, values: Values, problem: Problem) -> None:
    check(loop.call_farm(problem.in_c(), 1))
    c = np.empty((problem.m, problem.n), values.dtype)
    check(loop.read_c(ctypes.c_void_p(c.ctypes.data), ctypes.c_size_t(c.nbytes)))
    a, b = problem.operands(values)
    rows = slice(None, None, max(problem.m // 7, 1))
    right = a[rows].astype(np.float64) @ b.astype(np.float64)
    np.testing.assert_allclose(c[rows], right, rtol=2e-3, atol=1e-6 * problem.k)


def compare(loop: ctypes.CDLL, precision: str, is_gpu: bool, count: int, rounds: int) -> None:
    longest = 6000 if is_gpu else 1500
    random = np.random.default_rng(1)
    values = random.uniform(-1, 1, longest**2).astype(TYPES[precision][0])
    check(loop.start(ctypes.c_void_p(values.ctypes.data), ctypes.c_size_t(values.nbytes)))
    sides: dict[str, Side] = {"farm": lambda own, times: check(loop.call_farm(own.in_c(), times))}
    sides["cuBLAS" if is_gpu else "OpenBLAS"] = (
        cublas(loop, values, precision) if is_gpu else openblas(values)
    )
    if precision == "single":
        sgemm = ctypes.CDLL("libclblast.so.1").CLBlastSgemm
        sides["CLBlast"] = lambda own, times: check(loop.call_clblast(sgemm, own.in_c(), times))

    def speeds(problem: Problem) -> list[float]:
        check_answer(loop, values, problem)
        seconds = []
        for side in sides.values():
            # OpenBLAS's threads spin for a while after a call, and would slow the next side.
            time.sleep(0 if is_gpu else 0.2)
            seconds.append(seconds_a_call(partial(side, problem), rounds, 0.01))
        found = [2e-9 * problem.m * problem.n * problem.k / each for each in seconds]
        layout = "NT"[problem.transpose_a] + "NT"[problem.transpose_b]
        row(f"{problem.m}x{problem.n}x{problem.k} {layout}", *found, found[0] / found[1])
        return found

    row(precision, *(f"{name}, GFLOPS" for name in sides), "share")
    sizes = np.exp(random.uniform(np.log(32), np.log(longest), (count, 3))).astype(int)
    drawn = np.hstack([sizes, random.integers(0, 2, (count, 2))]).tolist()
    bits = 8 * values.itemsize
    measured = [speeds(Problem(bits, *own)) for own in drawn]
    for at, name in list(enumerate(sides))[1:]:
        shares = [own[0] / own[at] for own in measured]
        mean = statistics.geometric_mean(shares)
        row(f"{precision} over {name}: geometric mean, least, most", mean, min(shares), max(shares))
    if is_gpu:
        speeds(Problem(bits, 4096, 4096, 4096, 0, 0))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("precisions", nargs="*", default=["single"], help="each has its own job")
    parser.add_argument("--budget", default="4m")
    parser.add_argument("--shapes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for each job's header and results")
    args = parser.parse_args()
    require_one_device(args.farm)
    for precision in args.precisions:
        with cold_farm(args.farm) as farm:
            flags = ["--all-shapes", "--precision", precision, "--budget", args.budget]
            report, seconds = farm.tune_xgemm(*flags)
            kernels = len(report["gemm_sets"][0]["kernels"])
            print(f"{report['counts']} in {seconds:.0f} s, of which {kernels} are kept", flush=True)
            out = args.keep / precision if args.keep else farm.folder
            ((header,),) = farm.lines("export", "last", "--format", "library", "--out", str(out))
            (out / "results.txt").write_text(repr(farm.lines("results", "last", "--all")))
            library, source = (
                farm.folder / "loop.so",
                Path(__file__).with_name("gemm_library_loop.c"),
            )
            build = ["cc", "-O2", "-shared", "-fPIC", "-include", header, source, "-o", library]
            subprocess.run([*build, "-l:libOpenCL.so.1"], check=True)
            loop = ctypes.CDLL(str(library))
        compare(loop, precision, report["device"]["type"] == "gpu", args.shapes, args.rounds)


if __name__ == "__main__":
    main()
