"""How many short tests a second an agent runs, near its coordinator and behind a slow link.

The link is a relay on loopback that holds everything back by half the round trip.
Give --farm several times to compare builds in one run.
"""

import argparse
import asyncio
import subprocess
import time
from contextlib import ExitStack
from subprocess import DEVNULL

from common import Farm, cold_farm, free_port, row

SOURCE = "kernel void count(global int *out) { out[get_global_id(0)] = get_global_id(0); }"
TEST = """
[[test]]
name = "count-{size}"
source = "count.cl"
kernel = "count"
global = [{size}]
local = [1]
args = [{{ name = "out", type = "int", size = {size}, expect = "i" }}]
"""


async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    while data := await reader.read(1 << 16):
        asyncio.get_running_loop().call_later(delay, writer.write, data)


def tests_a_second(farm: Farm, port: int, relay_port: int, tests: int) -> float:
    (farm.folder / "count.cl").write_text(SOURCE)
    suite = farm.folder / "suite.toml"
    suite.write_text("".join(TEST.format(size=size + 1) for size in range(tests)))

    def command(port: int, *words: str) -> list[str]:
        return farm.command(*words, "--coordinator", f"http://127.0.0.1:{port}")

    environment = farm.environment()
    addresses = ["--listen", f"127.0.0.1:{port}", "--http", f"127.0.0.1:{free_port()}"]
    with ExitStack() as stack:
        for service in [farm.command("coordinator", *addresses), command(relay_port, "agent")]:
            process = subprocess.Popen(service, env=environment, stdout=DEVNULL, stderr=DEVNULL)
            stack.enter_context(process)
            stack.callback(process.terminate)
            time.sleep(3)
        # The first run compiles.
        for _ in range(2):
            started = time.monotonic()
            submit = command(port, "submit", "conformance", str(suite))
            subprocess.run(submit, env=environment, check=True, capture_output=True)
        return tests / (time.monotonic() - started)


async def measure(binary: str, round_trip: float, tests: int) -> float:
    port = free_port()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        back, onward = await asyncio.open_connection("127.0.0.1", port)
        ways = [forward(reader, onward, round_trip / 2), forward(back, writer, round_trip / 2)]
        await asyncio.wait(map(asyncio.create_task, ways), return_when=asyncio.FIRST_COMPLETED)

    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    with cold_farm(binary) as farm:
        relay_port = server.sockets[0].getsockname()[1]
        return await asyncio.to_thread(tests_a_second, farm, port, relay_port, tests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--farm", action="append", help="a binary to measure")
    parser.add_argument("--tests", type=int, default=500)
    args = parser.parse_args()
    row("build", "tests a second, near", "at a round trip of 100 ms")
    for binary in args.farm or ["target/release/farm"]:
        row(binary, *(asyncio.run(measure(binary, trip, args.tests)) for trip in [0, 0.1]))


if __name__ == "__main__":
    main()
