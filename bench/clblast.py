"""tune-clblast beside CLBlast's own tuners: how long each takes, and how fast real calls are after.

Only the families whose upstream tuner ends within --limit are compared. The calls are made here, with
the shipped parameters, upstream's and farm's in turn.
"""

from __future__ import annotations

import ctypes
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyopencl as cl

from common import Parameters, arguments, cold_farm, require_one_device

Tables = dict[str, Parameters]

TUNERS = (
    "xaxpy xdot xger copy_fast copy_pad transpose_fast transpose_pad xgemv invert xconvgemm "
    "xgemm_direct xgemm routine_xgemm routine_xtrsv"
).split()
ROUNDS = 31
ROWS, COLUMNS, PLAIN, TRANSPOSED = 101, 102, 111, 112


def run_upstream(tuners: list[str], folder: Path, limit: float) -> tuple[Tables, float]:
    """The winners of the tuners that end in time, by family, and the seconds that those took."""
    seconds = 0.0
    for tuner in tuners:
        started, had = time.monotonic(), set(folder.iterdir())
        try:
            command = [f"clblast_tuner_{tuner}", "-precision", "32"]
            subprocess.run(command, cwd=folder, capture_output=True, timeout=limit, check=True)
            seconds += time.monotonic() - started
            print(f"{tuner}: {time.monotonic() - started:.0f} s", flush=True)
        except subprocess.SubprocessError as error:
            print(f"{tuner}: {error}", flush=True)
            for file in set(folder.iterdir()) - had:
                file.unlink()
    tables: Tables = {}
    files = [json.loads(file.read_text()) for file in folder.glob("*.json")]
    for file in sorted(files, key=lambda file: -float(file["best_time"])):
        family = file["kernel_family"].rstrip("0123456789").rstrip("_")
        pairs = (pair.split("=") for pair in file["best_parameters"].split())
        tables.setdefault(family, {}).update({name: int(value) for name, value in pairs})
    return tables, seconds


class Library:
    def __init__(self) -> None:
        self.calls = ctypes.CDLL("libclblast.so.1")
        self.queue = cl.CommandQueue(cl.create_some_context(interactive=False))
        values = np.random.default_rng(0).uniform(-0.01, 0.01, 1 << 24).astype(np.float32)
        flags = cl.mem_flags.COPY_HOST_PTR
        self.buffers = [cl.Buffer(self.queue.context, flags, hostbuf=values) for _ in range(3)]

    def apply(self, tables: Tables) -> None:
        for family, values in tables.items():
            names = (ctypes.c_char_p * len(values))(*(name.encode() for name in values))
            status = self.calls.CLBlastOverrideParameters(
                ctypes.c_void_p(self.queue.device.int_ptr),
                family.title().replace("_", "").encode(),
                32,
                ctypes.c_size_t(len(values)),
                names,
                (ctypes.c_size_t * len(values))(*values.values()),
            )
            assert status == 0, (family, status)

    def call(self, routine: str, *values: float) -> Callable[[], float]:
        """A function that makes the call, and gives its seconds."""
        typed = [
            ctypes.c_float(it) if type(it) is float else ctypes.c_size_t(int(it)) for it in values
        ]
        queue = ctypes.c_void_p(self.queue.int_ptr)

        def run() -> float:
            started = time.perf_counter()
            status = self.calls[f"CLBlastS{routine}"](*typed, ctypes.byref(queue), None)
            self.queue.finish()
            assert status == 0, (routine, status)
            return time.perf_counter() - started

        return run

    def workload(self, has_gemm: bool) -> dict[str, Callable[[], float]]:
        """Some of the sizes are none that either tuner has seen."""
        a, b, c = (buffer.int_ptr for buffer in self.buffers)
        calls = {}
        for n in (1 << 18, 3_000_001, 1 << 22):
            calls[f"axpy {n}"] = self.call("axpy", n, 0.5, a, 0, 1, b, 0, 1)
            calls[f"dot {n}"] = self.call("dot", n, c, 0, a, 0, 1, b, 0, 1)
        for n in (512, 1500, 2048):
            x, y, z = (a, 0, n), (b, 0, n), (c, 0, n)
            calls[f"ger {n}"] = self.call("ger", COLUMNS, n, n, 0.5, a, 0, 1, b, 0, 1, *z)
            for name, turn in (("N", PLAIN), ("T", TRANSPOSED)):
                start = (COLUMNS, turn, n, n, 0.5, *x)
                calls[f"gemv {name} {n}"] = self.call("gemv", *start, b, 0, 1, 0.5, c, 0, 1)
                calls[f"omatcopy {name} {n}"] = self.call("omatcopy", *start, *z)
            if has_gemm:
                calls[f"gemm {n}"] = self.call(
                    "gemm", ROWS, PLAIN, PLAIN, n, n, n, 0.5, *x, *y, 0.5, *z
                )
        return calls


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--tuners", default=",".join(TUNERS))
    parser.add_argument("--limit", type=float, default=600, help="seconds for each upstream tuner")
    parser.add_argument("--budget", default="90s")
    options = parser.parse_args()
    require_one_device(options.farm)
    with tempfile.TemporaryDirectory() as folder:
        upstream, upstream_seconds = run_upstream(
            options.tuners.split(","), Path(folder), options.limit
        )
    with cold_farm(options.farm) as farm:
        started, flags = time.monotonic(), ["--precision", "single", "--budget", options.budget]
        (job,) = farm.lines("submit", "tune-clblast", "--family", ",".join(upstream), *flags)
        print(f"upstream {upstream_seconds:.0f} s, farm {time.monotonic() - started:.0f} s")
    families = job["classes"][0]["library"]["families"]
    shipped, ours = (
        {it["family"]: it[key] for it in families} for key in ("shipped", "parameters")
    )

    library, gains = Library(), []
    for name, call in library.workload("xgemm" in upstream).items():
        times: list[list[float]] = [[], [], []]
        for _ in range(ROUNDS):
            for own, tables in zip(times, (shipped, upstream, ours), strict=True):
                library.apply(tables)
                call()
                own.append(call())
        before, theirs, after = map(statistics.median, times)
        gains.append((before / theirs, before / after))
        print(
            f"{name:18} {before * 1e3:8.3f} ms; upstream {before / theirs:.2f}x, farm {before / after:.2f}x"
        )
    for tuner, column in zip(("upstream", "farm"), zip(*gains, strict=True), strict=True):
        mean = statistics.geometric_mean(column)
        print(
            f"{tuner}: geometric mean {mean:.2f}x as shipped, from {min(column):.2f} to {max(column):.2f}"
        )


if __name__ == "__main__":
    main()
