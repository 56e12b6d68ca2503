import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest


@pytest.fixture
def job():
    """job(name, *arguments) is the command for a file in jobs/, named after its framework."""

    def command(name, *arguments, through=()):
        framework = name.partition("_")[0].replace("core", "cuda.core")
        if importlib.util.find_spec(framework) is None:
            pytest.skip(f"{framework} is not installed")
        return [sys.executable, *through, Path(__file__).parent / f"jobs/{name}.py", *arguments]

    return command


@pytest.fixture
def host_env(host_env):
    return host_env | {
        # Each framework would otherwise take most of the machine from the tests beside it.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "OMP_NUM_THREADS": "1",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        # No job talks to another machine.
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "HF_HUB_OFFLINE": "1",
    }


@pytest.fixture
def side_by_side():
    """side_by_side(*runs) calls the functions at once, and returns their results."""

    def call(*runs):
        with ThreadPoolExecutor() as pool:
            return [future.result() for future in [pool.submit(run) for run in runs]]

    return call
