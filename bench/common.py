"""What the benchmarks share: a farm with nothing cached, and one way to time a kernel."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# Set before any driver loads, and inherited by every peer.
os.environ.update(CUDA_CACHE_DISABLE="1", POCL_KERNEL_CACHE="0", PYOPENCL_NO_CACHE="1")

Parameters = dict[str, int]


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--farm", default="target/release/farm", help="the binary to measure")
    return parser


@dataclass
class Farm:
    """An embedded farm with an empty store."""

    binary: str
    folder: Path

    def command(self, *words: str) -> list[str]:
        return [os.path.abspath(self.binary), *words]

    def environment(self) -> dict[str, str]:
        # Its workers keep PoCL's cache in that folder, so it starts empty.
        own = {"FARM_DATA_DIR": str(self.folder), "POCL_KERNEL_CACHE": "1"}
        return {**os.environ, **own, "FARM_COORDINATOR": "embedded"}

    def lines(self, *words: str) -> list[Any]:
        done = subprocess.run(
            self.command(*words, "--json"), env=self.environment(), capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(f"farm {words[0]} failed:\n{done.stderr}{done.stdout}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def tune_xgemm(self, *flags: str) -> tuple[Any, float]:
        """The report of the job's one class, and the whole command's time in seconds."""
        started = time.monotonic()
        (job,) = self.lines("submit", "tune-xgemm", *flags)
        (report,) = job["classes"]
        return report, time.monotonic() - started

    def winner(self) -> Gemm:
        """The last job's winner, as it is exported."""
        ((source, launch),) = self.lines("export", "last", "--out", str(self.folder / "export"))
        return Gemm(Path(source).read_text(), json.loads(Path(launch).read_text()))


@contextmanager
def cold_farm(binary: str) -> Iterator[Farm]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Farm(binary, Path(folder))


def require_one_device(binary: str) -> None:
    """CUDA's own loader ignores OCL_ICD_VENDORS, and would give a peer another device than farm."""
    loader, name = ctypes.CDLL("libOpenCL.so.1"), ctypes.create_string_buffer(256)
    platform, device = ctypes.c_void_p(), ctypes.c_void_p()
    any_type, name_query = ctypes.c_uint64(0xFFFFFFFF), 0x102B
    loader.clGetPlatformIDs(1, ctypes.byref(platform), None)
    loader.clGetDeviceIDs(platform, any_type, 1, ctypes.byref(device), None)
    loader.clGetDeviceInfo(device, name_query, ctypes.c_size_t(len(name)), name, None)
    with cold_farm(binary) as farm:
        (devices,) = farm.lines("devices")
    own, first = [it["name"] for it in devices], name.value.decode().strip()
    if own != [first]:
        raise SystemExit(f"farm has {own}, and the system's OpenCL loader begins with {first!r}")


@contextmanager
def service(farm: Farm, *words: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        farm.command(*words),
        env=farm.environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def resident_megabytes(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def write_short_tests(folder: Path, tests: int) -> Path:
    """A suite whose tests share one small kernel."""
    (folder / "count.cl").write_text(
        "kernel void count(global int *out) { out[get_global_id(0)] = get_global_id(0); }"
    )
    test = """
        [[test]]
        name = "count-{size}"
        source = "count.cl"
        kernel = "count"
        global = [{size}]
        local = [1]
        args = [{{ name = "out", type = "int", size = {size}, expect = "i" }}]
    """
    suite = folder / "suite.toml"
    suite.write_text("".join(test.format(size=size + 1) for size in range(tests)))
    return suite


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@dataclass
class Gemm:
    """An exported GEMM kernel for square matrices: farm's own, or CLBlast's."""

    source: str
    launch: dict[str, Any]

    def bare_source(self) -> str:
        """The source without its parameters' macros."""
        names = "|".join(self.launch["parameters"])
        header, mark, body = self.source.partition("#line 1\n")
        return re.sub(rf"(?m)^#define ({names}) .*\n", "", header) + mark + body

    def with_clblast_parameters(self, p: Mapping[str, int]) -> Gemm:
        size = self.launch["problem"]["M"]
        defines = "".join(f"#define {name} {value}\n" for name, value in p.items())
        sizes = {
            "global": [size // p["MWG"] * p["MDIMC"], size // p["NWG"] * p["NDIMC"]],
            "local": [p["MDIMC"], p["NDIMC"]],
        }
        return Gemm(defines + self.bare_source(), {**self.launch, **sizes})


def matrices(size: int) -> list[np.typing.NDArray[np.float32]]:
    random = np.random.default_rng(0)
    return [random.uniform(-1, 1, (size, size)).astype(np.float32) for _ in range(3)]


def gflops(size: int, seconds: float) -> float:
    return 2 * size**3 / seconds / 1e9


def time_kernels(kernels: Sequence[Gemm], rounds: int) -> list[float]:
    """Each kernel's GFLOPS by the median of its event times, interleaved, outside farm."""
    import pyopencl as cl

    context = cl.Context([d for p in cl.get_platforms() for d in p.get_devices()][:1])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    size = kernels[0].launch["problem"]["M"]
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, flags, hostbuf=matrix) for matrix in matrices(size)]
    built = []
    for gemm in kernels:
        program = cl.Program(context, gemm.source).build(gemm.launch["options"])
        kernel = cl.Kernel(program, gemm.launch["kernel"])
        # A beta below one keeps C finite over many runs.
        values: list[Any] = [np.int32(size)] * 3 + [np.float32(2), np.float32(0.5), *buffers]
        kernel.set_args(*values, *[np.int32(0)] * (kernel.num_args - len(values)))
        built.append((kernel, gemm.launch["global"], gemm.launch["local"]))
    times: list[list[float]] = [[] for _ in kernels]
    for _ in range(rounds + 1):
        for samples, launch in zip(times, built, strict=True):
            event = cl.enqueue_nd_range_kernel(queue, *launch)
            event.wait()
            samples.append((event.profile.end - event.profile.start) / 1e9)
    return [gflops(size, statistics.median(samples[1:])) for samples in times]


def row(*cells: object) -> None:
    text = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(text) + " |", flush=True)
