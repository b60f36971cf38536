"""An agent's memory when idle, its recovery from a worker's crash, and the start of a huge search.

Set OCL_ICD_VENDORS so that the one device is PoCL's.
"""

from __future__ import annotations

import statistics
import subprocess
import time

from common import Farm, arguments, cold_farm, resident_megabytes, row, service

KERNELS = """
kernel void tuned(global int *out) { out[get_global_id(0)] = 1; }
kernel void plain(global int *out) { out[get_global_id(0)] = 1; }
kernel void crash(global int *out) { *(volatile global int *)8 = 1; }
"""
SPEC = """
source = "k.cl"
global = [64]
args = [{ name = "out", type = "int", size = 64, output = true }]
reference = { kernel = "plain", global = [64] }
"""


def write_spec(farm: Farm, kernel: str, rest: str) -> str:
    (farm.folder / "k.cl").write_text(KERNELS)
    path = farm.folder / f"{kernel}.toml"
    path.write_text(f'kernel = "{kernel}"\n{SPEC}{rest}')
    return str(path)


def measure(farm: Farm, remote: str, agent: int) -> None:
    while not farm.lines("devices", remote)[0]:
        time.sleep(0.1)
    row("agent, idle after its start", resident_megabytes(agent), "MB")

    digits = "".join(f"D{n} = {list(range(10))}\n" for n in range(9))
    rules = 'constraints = ["D0 + D8 == 9", "D1 * D2 <= D3", "D4 != D5"]\n'
    huge = write_spec(farm, "tuned", f"{rules}[parameters]\n{digits}")
    started = time.monotonic()
    farm.lines("submit", "tune", huge, "--budget", "5s", "--detach", remote)
    row("submitting 10^9 combinations, to the first leases", time.monotonic() - started, "s")
    farm.lines("wait", "last", remote)

    # A second attempt holds all of a recovery: a new worker, its probe, and the kernel again.
    crashing = write_spec(farm, "crash", "parameters.P = [0]")
    again = []
    for _ in range(9):
        command = farm.command("submit", "tune", crashing, remote)
        subprocess.run(command, env=farm.environment(), capture_output=True, check=False)
        again.append(farm.lines("logs", "last", remote)[0]["history"][1]["duration_ms"])
    row("from a crash to the end of the next attempt, median", statistics.median(again) / 1e3, "s")
    row("the same, longest", max(again) / 1e3, "s")
    row("agent, idle after those jobs", resident_megabytes(agent), "MB")


def main() -> None:
    args = arguments(__doc__).parse_args()
    with cold_farm(args.farm) as farm:
        with service(farm, "coordinator", "--listen", "127.0.0.1:0") as coordinator:
            assert coordinator.stdout
            remote = "--coordinator=" + coordinator.stdout.readline().split()[-1]
            with service(farm, "agent", remote) as agent:
                measure(farm, remote, agent.pid)


if __name__ == "__main__":
    main()
