"""The scenarios are linked to libcuda.so.1. This host has only the loaders that it opens."""

import signal
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.fake_only

HOST = [sys.executable, "-S", Path(__file__).with_name("loader_host.py")]


@pytest.mark.parametrize("way", ["dlsym", "resolver"])
@pytest.mark.parametrize(
    "names",
    [
        "libcuda.so",
        "libcuda.so.1",
        "libcuda.so.1.1",
        # Opened later, libcuda.so.1 would be the SONAME of a copy that is already loaded.
        "libcuda.so.1 libcuda.so libcuda.so.1.1",
    ],
)
def test_each_call_is_seen_once(run_bare, run_guarded, build, way, names):
    command = [*HOST, way, *names.split()]
    env = {"LD_LIBRARY_PATH": build.dir / "fake-driver-wsl"}
    assert run_bare(command, env).returncode == -signal.SIGSEGV

    result = run_guarded(command, env | {"CUGUARD_PRINT_LEVEL": "note"})
    assert result.stdout == "0 0 0 0 0 0 400\n", result.stderr
    assert result.checks == ["use-after-destroy"]
    calls = result.summaries[0]["summary"]["calls"]
    assert [calls[f"cuStream{verb}"] for verb in ("Create", "Query", "Destroy")] == [1, 2, 1]
