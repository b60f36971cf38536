"""What `farm capture` adds to a launch that it does not record, and `farm apply` to one that it
replaces, beside the plain run.

Set OCL_ICD_VENDORS so that the first platform is the one to measure. It needs a C compiler and
OpenCL's headers, or else `--program` with launch_loop.c already built.
"""

from __future__ import annotations

import statistics
import subprocess
from pathlib import Path

from common import arguments, cold_farm, row

ROUNDS = 5


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--program", help="launch_loop.c, built")
    args = parser.parse_args()
    with cold_farm(args.farm) as farm:
        program = args.program or str(farm.folder / "launch_loop")
        if not args.program:
            source = str(Path(__file__).with_name("launch_loop.c"))
            subprocess.run(["cc", "-O2", "-o", program, source, "-lOpenCL"], check=True)

        def times(*command: str) -> list[float]:
            done = subprocess.run(command, env=farm.environment(), capture_output=True, check=True)
            return [float(word) for word in done.stdout.split()]

        folder, tuned = str(farm.folder / "loop.capture"), str(farm.folder / "tuned")
        sides = {
            "capture": farm.command("capture", "--out", folder, "--", program),
            "apply": farm.command("apply", tuned, "--", program),
        }
        times(*sides["capture"])
        farm.lines("submit", "tune", folder, "--fixed", "FARM_GROUP_X=64,FARM_RESTRICT=1")
        farm.lines("export", "last", "--out", tuned)
        rounds = {
            side: [(times(program), times(*command)) for _ in range(ROUNDS)]
            for side, command in sides.items()
        }
    for column, name in enumerate(["a launch that is waited for", "a launch in a batch of 100"]):
        for side, pairs in rounds.items():
            added = [other[column] - plain[column] for plain, other in pairs]
            row(f"{name}, alone", statistics.median(plain[column] for plain, _ in pairs), "µs")
            row(f"  added by {side}, median", statistics.median(added), "µs")
            row("  least", min(added), "µs")
            row("  most", max(added), "µs")


if __name__ == "__main__":
    main()
