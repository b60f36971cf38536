"""Times one of Kernel Tuner's scripts as it is, and with clfarm imported in its place.

Set OCL_ICD_VENDORS so that there is one device. Needs kernel_tuner, pyopencl and clfarm.
Both runs start cold, and each time is the whole script's.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import require_one_device, row


def with_clfarm(script: str) -> str:
    script = re.sub(r"^import kernel_tuner$", "import clfarm as kernel_tuner", script, flags=re.M)
    return re.sub(r"^from kernel_tuner\b", "from clfarm", script, flags=re.M)


def run(script: str, folder: Path) -> tuple[float, int]:
    """Its seconds, and how many times it printed."""
    with tempfile.TemporaryDirectory() as scratch:
        own = shutil.copytree(folder, Path(scratch, "script"))
        (own / "script.py").write_text(script)
        cold = {
            name: f"{scratch}/{name}"
            for name in ("FARM_DATA_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH")
        }
        began = time.monotonic()
        printed = subprocess.check_output(
            [sys.executable, "script.py"], cwd=own, env=os.environ | cold, text=True
        )
        return time.monotonic() - began, len(re.findall(r"\btime=[\d.]+ms", printed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", type=Path)
    parser.add_argument(
        "--edit",
        nargs=2,
        action="append",
        default=[],
        metavar=("OLD", "NEW"),
        help="as for a smaller size",
    )
    options = parser.parse_args()
    require_one_device(str(Path(sys.executable).with_name("farm")))
    script = options.script.read_text()
    for old, new in options.edit:
        script = script.replace(old, new)
    theirs, ours = (run(text, options.script.parent) for text in (script, with_clfarm(script)))
    row("Tuner", "Seconds", "Times printed")
    row("Kernel Tuner", f"{theirs[0]:.1f}", theirs[1])
    row("clfarm", f"{ours[0]:.1f}", ours[1])
    print(f"{theirs[0] / ours[0]:.2f} times as fast")


main()
