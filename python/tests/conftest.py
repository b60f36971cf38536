"""tests/e2e/python.rs runs each file in a folder with its own drivers, farm and kernels."""

import pytest

import clfarm


@pytest.fixture(scope="session")
def farm() -> clfarm.Farm:
    return clfarm.connect()
