"""Real cuda-bindings and cuda-core programs, on the fake driver or on a GPU."""

import json
import signal
import sys
from pathlib import Path

import pytest

SYNC_MODE = "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE"
BUSY = "managed-access-while-busy"


def program(name, *arguments):
    return [sys.executable, Path(__file__).parent / f"programs/{name}.py", *arguments]


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("bindings_healthy", "value 42 released early False in the end True\n"),
        ("core_healthy", "bytes [7, 7, 7, 7] callbacks 3\n"),
    ],
    ids=["bindings", "core"],
)
def test_healthy_program_is_seen_and_unchanged(run_bare, run_guarded, name, output):
    bare = run_bare(program(name))
    assert (bare.returncode, bare.stdout) == (0, output), bare.stderr
    guarded = run_guarded(program(name), {"CUGUARD_PRINT_LEVEL": "note"})
    assert (guarded.returncode, guarded.stdout, guarded.stderr) == (0, output, bare.stderr)
    assert [finding for finding in guarded.findings if finding["severity"] != "note"] == []
    calls = guarded.summaries[0]["summary"]["calls"]
    assert sum(count for call, count in calls.items() if call.startswith("cuLaunchKernel")) == 1


def test_program_that_starts_as_numba_does(run_guarded):
    result = run_guarded(program("core_capability"))
    assert (result.returncode, result.stdout, result.stderr) == (0, "True\n", "")


def test_dead_stream_is_refused_with_python_frames(run_guarded):
    result = run_guarded(program("bindings_dead_stream"))
    assert (result.returncode, result.stdout) == (0, "CUDA_ERROR_INVALID_HANDLE\n")
    assert result.checks == ["use-after-destroy"]
    assert "tidy_up" in json.dumps(result.findings[0]["stacks"])


@pytest.mark.parametrize(
    ("ending", "checks"), [("abandons", ["capture-unjoined", "double-destroy"]), ("joins", [])]
)
def test_forks_left_to_the_collector(run_guarded, ending, checks):
    result = run_guarded(program("core_forks", ending))
    assert (result.returncode, result.stdout) == (0, "still working\n"), result.stderr
    assert result.checks == checks


class TestManagedMemory:
    @pytest.fixture(params=["emulated", pytest.param("limited", marks=pytest.mark.fake_only)])
    def run(self, request, run_guarded):
        device = {
            "emulated": {"CUGUARD_EMULATE_LIMITED_MANAGED": 1},
            "limited": {"FAKE_CUDA_CONCURRENT_MANAGED_ACCESS": 0},
        }[request.param]
        return lambda settings, *words: run_guarded(
            program("core_managed", *words), device | settings
        )

    def test_crash_is_explained_though_faulthandler_is_on(self, run):
        result = run({})
        assert (result.returncode, result.checks) == (-signal.SIGSEGV, [BUSY]), result.stderr
        assert "idle" in json.dumps(result.findings[0])
        assert "core_managed.py" in json.dumps(result.findings[0]["stacks"])

    def test_another_crash_reaches_faulthandler(self, run):
        result = run({}, "reads-null")
        assert (result.returncode, result.checks) == (-signal.SIGSEGV, [])
        assert "Fatal Python error: Segmentation fault" in result.stderr

    @pytest.mark.parametrize(
        ("settings", "words", "checks"),
        [
            ({}, ["synchronizes"], []),
            ({SYNC_MODE: 3}, [], []),
            ({SYNC_MODE: 4}, [], ["stream-destroy-unsynchronized"]),
            ({"CUGUARD_MANAGED_FAULT": "heal"}, [], [BUSY]),
        ],
        ids=["correct", "mode-3", "mode-4", "heal"],
    )
    def test_crash_is_prevented(self, run, settings, words, checks):
        result = run(settings, *words)
        assert (result.returncode, result.stdout, result.checks) == (0, "42\n", checks)
        assert result.stderr == ""
