"""How many short tests a second an agent runs, near its coordinator and behind a slow link.

The link is a relay on loopback that holds everything back by half the round trip.
Give --farm several times to compare builds in one run.
"""

import argparse
import asyncio
import subprocess
import time
from contextlib import ExitStack

from common import Farm, cold_farm, free_port, row, service, write_short_tests


async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    while data := await reader.read(1 << 16):
        asyncio.get_running_loop().call_later(delay, writer.write, data)


def tests_a_second(farm: Farm, port: int, relay_port: int, tests: int) -> float:
    suite = write_short_tests(farm.folder, tests)
    near, far = (f"--coordinator=http://127.0.0.1:{it}" for it in [port, relay_port])
    addresses = ["--listen", f"127.0.0.1:{port}", "--http", f"127.0.0.1:{free_port()}"]
    with ExitStack() as stack:
        for words in [["coordinator", *addresses], ["agent", far]]:
            stack.enter_context(service(farm, *words))
            time.sleep(3)
        # The first run compiles.
        for _ in range(2):
            started = time.monotonic()
            submit = farm.command("submit", "conformance", str(suite), near)
            subprocess.run(submit, env=farm.environment(), check=True, capture_output=True)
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
