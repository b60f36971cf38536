"""The energy that farm gives for kernels of several lengths, beside NVML's own counter.

The counter is read only before and after seconds of launches that are queued back to back. It needs
one NVIDIA card, pyopencl and nvidia-ml-py.
"""

from __future__ import annotations

import time

import numpy as np
import pynvml
import pyopencl as cl

from common import Farm, arguments, cold_farm, row

ITEMS = 1 << 20
SOURCE = """kernel void work(global float *out, int rounds) {
    float x = get_global_id(0) * 1e-6f, y = 1.0f - x;
    for (int i = 0; i < rounds; i++) x = x * 0.99f + y, y = y * 0.98f - 0.01f * x;
    out[get_global_id(0)] = x + y;
}"""
SPEC = """source = "work.cl"
kernel = "work"
global = [{items}]
local = ["GROUP"]
args = [
    {{ name = "out", type = "float", size = {items}, output = true }},
    {{ name = "rounds", type = "int", value = {rounds} }},
]
parameters = {{ GROUP = [256] }}
reference = {{ kernel = "work", global = [{items}] }}
"""


def by_farm(farm: Farm, rounds: int) -> tuple[float, float | None, float | None]:
    """The time in milliseconds, the joules, and their uncertainty."""
    (farm.folder / "work.cl").write_text(SOURCE)
    spec = farm.folder / "work.toml"
    spec.write_text(SPEC.format(items=ITEMS, rounds=rounds))
    (job,) = farm.lines("submit", "tune", str(spec), "--energy", "--no-sanitize")
    winner = job["classes"][0]["shapes"][0]["winner"]
    return winner["time_ms"], winner.get("energy_j"), winner.get("energy_uncertainty_j")


def by_counter(rounds: int, time_ms: float) -> float:
    context = cl.Context([d for p in cl.get_platforms() for d in p.get_devices()][:1])
    queue = cl.CommandQueue(context)
    kernel = cl.Kernel(cl.Program(context, SOURCE).build(), "work")
    out = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4 * ITEMS)
    kernel.set_args(out, np.int32(rounds))
    card = pynvml.nvmlDeviceGetHandleByIndex(0)

    def joules_each(seconds: float) -> float:
        launches = int(1e3 * seconds / time_ms)
        before = pynvml.nvmlDeviceGetTotalEnergyConsumption(card)
        for _ in range(launches):
            cl.enqueue_nd_range_kernel(queue, kernel, (ITEMS,), (256,))
        queue.finish()
        return float(pynvml.nvmlDeviceGetTotalEnergyConsumption(card) - before) / 1e3 / launches

    joules_each(0.5)
    return joules_each(4)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("rounds", nargs="*", type=int, default=[30, 330, 5000, 100_000])
    args = parser.parse_args()
    pynvml.nvmlInit()
    row("time, ms", "farm, mJ", "uncertainty", "counter, mJ", "ratio")
    for rounds in args.rounds:
        with cold_farm(args.farm) as farm:
            time_ms, joules, uncertainty = by_farm(farm, rounds)
        if joules is None or uncertainty is None:
            row(f"{time_ms:.3f}", "no figure")
            continue
        # The agent's workers leave the card first.
        time.sleep(1)
        counted = by_counter(rounds, time_ms)
        row(f"{time_ms:.3f}", 1e3 * joules, 1e3 * uncertainty, 1e3 * counted, joules / counted)


if __name__ == "__main__":
    main()
