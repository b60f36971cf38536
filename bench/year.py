"""Disk and memory of a coordinator and an agent over a year of nights, with retention on.

The nights run back to back, so retention is given in seconds. Each has a suite, and a tuning job
with a new source and a new array of 1 MiB. Set OCL_ICD_VENDORS so that the one device is PoCL's.
"""

import os
import subprocess
import time
from pathlib import Path

import numpy as np

from common import (
    Farm,
    arguments,
    cold_farm,
    free_port,
    resident_megabytes,
    row,
    service,
    write_short_tests,
)

ELEMENTS = 1 << 18
FILES = {
    "config.toml": """
        server = { keep_mib = 8, delete_after = "60s" }
        agent = { name = "node", cache_mib = 4, probe_interval = "10s" }
    """,
    "night.toml": """
        conformance = [{ name = "suite", suite = "suite.toml" }]
        tune = [{ name = "copy", spec = "copy.toml" }]
    """,
    "copy.toml": f"""
        source = "copy.cl"
        kernel = "copy"
        global = [{ELEMENTS}]
        local = [64]
        parameters.UNUSED = [0]
        reference = {{ kernel = "copy", global = [{ELEMENTS}], local = [64] }}
        args = [
            {{ name = "from", type = "float", file = "from.npy" }},
            {{ name = "to", type = "float", size = {ELEMENTS}, output = true }},
        ]
    """,
}
COPY = """
kernel void copy(global const float *from, global float *to) {
    to[get_global_id(0)] = from[get_global_id(0)] + NIGHT;
}
"""


def disk_megabytes(folder: Path) -> float:
    # It fails if a file goes while it counts, and still gives the sum.
    counted = subprocess.run(["du", "-sk", folder], capture_output=True, text=True)
    return int(counted.stdout.split()[0]) * 1024 / 1e6


def run_night(farm: Farm, remote: str, night: int) -> None:
    (farm.folder / "copy.cl").write_text(COPY.replace("NIGHT", str(night)))
    array = np.random.default_rng(night).random(ELEMENTS, dtype=np.float32)
    np.save(farm.folder / "from.npy", array)
    farm.lines("sweep", "add", str(farm.folder / "night.toml"), remote)
    command = farm.command("sweep", "run", "night", remote)
    done = subprocess.run(command, env=farm.environment(), capture_output=True, text=True)
    # A night may ask for attention, since its times are a shared machine's.
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--nights", type=int, default=365)
    args = parser.parse_args()
    address = f"127.0.0.1:{free_port()}"
    remote = f"--coordinator=http://{address}"
    with cold_farm(args.farm) as farm:
        for name, text in FILES.items():
            (farm.folder / name).write_text(text)
        write_short_tests(farm.folder, 10)
        os.environ["FARM_CONFIG"] = str(farm.folder / "config.toml")
        with (
            service(farm, "coordinator", "--listen", address) as coordinator,
            service(farm, "agent", remote) as agent,
        ):
            time.sleep(5)
            row("nights", "most MB: store", "coordinator's memory", "agent's disk", "its memory")
            samples = []
            for night in range(1, args.nights + 1):
                run_night(farm, remote, night)
                disks = [disk_megabytes(farm.folder / name) for name in ["coordinator", "agent"]]
                memories = [resident_megabytes(it.pid) for it in [coordinator, agent]]
                samples.append([disks[0], memories[0], disks[1], memories[1]])
                if night % max(args.nights // 5, 1) == 0:
                    row(f"up to {night}", *map(max, zip(*samples, strict=True)))
                    samples.clear()


if __name__ == "__main__":
    main()
