"""What `farm capture` adds to a launch that it does not record, beside the plain run.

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

        capture = farm.command("capture", "--out", str(farm.folder / "loop.capture"), "--", program)
        rounds = [(times(program), times(*capture)) for _ in range(ROUNDS)]
    for column, name in enumerate(["a launch that is waited for", "a launch in a batch of 100"]):
        added = [captured[column] - plain[column] for plain, captured in rounds]
        row(f"{name}, alone", statistics.median(plain[column] for plain, _ in rounds), "µs")
        row("  added by capture, median", statistics.median(added), "µs")
        row("  least", min(added), "µs")
        row("  most", max(added), "µs")


if __name__ == "__main__":
    main()
