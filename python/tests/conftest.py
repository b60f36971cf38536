"""tests/e2e/python.rs runs each file in a folder with its own drivers, farm and kernels.

Its sandbox gives the run a deadline and default actions for signals, and ends what a test leaves.
"""

import pytest

import clfarm


@pytest.fixture(scope="session")
def farm() -> clfarm.Farm:
    return clfarm.connect()
