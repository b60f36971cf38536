import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pytest

import clfarm


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start(*arguments: str) -> subprocess.Popen[str]:
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


class Lab:
    """A coordinator and an agent."""

    def __init__(self) -> None:
        self.url = "http://127.0.0.1:0"
        self.start_coordinator()
        self.agent = start("farm", "agent", "--coordinator", self.url)
        self.farm = clfarm.connect(self.url)
        wait_for(self.farm.devices)

    def start_coordinator(self) -> None:
        self.coordinator = start(
            "farm", "coordinator", "--listen", self.url[7:], "--http", "127.0.0.1:0"
        )
        self.url = next(it for it in self.coordinator.stdout if "listening on" in it).split()[-1]

    def stop_coordinator(self) -> None:
        self.coordinator.kill()
        self.coordinator.wait()

    def script(self, text: str) -> subprocess.Popen[str]:
        return start(
            sys.executable, "-c", f"import clfarm; farm = clfarm.connect('{self.url}')\n{text}"
        )


@pytest.fixture(scope="module")
def lab() -> Iterator[Lab]:
    with open(os.environ["FARM_CONFIG"], "a") as config:
        config.write('\nserver.agent_timeout = "2s"\n')
    lab = Lab()
    yield lab
    lab.agent.kill()
    lab.stop_coordinator()


def hold(mark: int | None) -> None:
    """Keeps that configuration in its build, or lets it go."""
    Path("spent/held").unlink(missing_ok=True)
    Path("faults/rules").write_text("" if mark is None else f"build hold if=MARK_{mark}$")


def test_ctrl_c_pauses_and_a_restart_loses_nothing(lab: Lab) -> None:
    hold(1)
    script = lab.script("farm.tune('shift.toml', where='MARK < 2')")
    wait_for(Path("spent/held").exists)
    script.send_signal(signal.SIGINT)
    assert "is paused" in script.communicate()[0] and lab.farm.job().state == "paused"

    script = lab.script("print(farm.job().wait().state)")
    wait_for(lambda: lab.farm.job().state == "running")
    lab.stop_coordinator()
    with pytest.raises(clfarm.UnreachableError):
        clfarm.connect(lab.url)
    lab.start_coordinator()
    hold(None)
    assert script.communicate()[0].endswith("succeeded\n")


def test_session_outlives_a_restart_with_one_result_for_each(lab: Lab) -> None:
    hold(3)
    with lab.farm.session("shift.toml") as session:
        results = session.stream([{"MARK": it} for it in (0, 3, 1, 0, 1, 0)])
        wait_for(Path("spent/held").exists)
        lab.stop_coordinator()
        lab.start_coordinator()
        hold(None)
        assert sorted((it.index, it.status) for it in results) == [(it, "pass") for it in range(6)]
    assert len(session.job.results()) == 6


def test_a_restart_keeps_a_sessions_outputs_and_ends_those_of_a_finished_run(lab: Lab) -> None:
    def arrays_of(size: int) -> list[str]:
        return start("find", "data/coordinator/blobs", "-size", f"{size}c").communicate()[0].split()

    def restart() -> None:
        lab.stop_coordinator()
        lab.start_coordinator()

    given = np.ones(1000, "f4")
    lab.farm.run("kernel void k(global float *a) { a[0] = 2; }", "k", [given], 1)
    run = lab.farm.job()
    assert len(arrays_of(given.nbytes)) == 2
    restart()
    wait_for(lambda: not arrays_of(given.nbytes))

    wait_for(lambda: lab.farm.devices()[0]["state"] == "ready")
    with lab.farm.session("shift.toml") as session:
        results = session.stream([clfarm.Configuration({}, outputs=True, timed=False)])
        wait_for(lambda: len(session.job.results()))
        restart()
        # Deleting a job removes every file that is not needed.
        assert start("farm", "delete", run.id, "--coordinator", lab.url).wait() == 0
        assert next(results).outputs["to"].size == 2048


def test_session_ends_when_its_caller_is_gone_and_only_then(lab: Lab) -> None:
    with lab.farm.session("shift.toml") as idle:
        script = lab.script(
            "s = farm.session('shift.toml'); print(s.job.id, flush=True); import time; time.sleep(99)"
        )
        job = lab.farm.job(script.stdout.readline())
        script.kill()
        assert job.wait().state == "cancelled" and "its caller is gone" in repr(job)
        assert idle.measure([{}])[0].status == "pass"
