"""CUDA C++ programs, which reach the driver through the static or the shared runtime."""

import json
import shutil
import signal

import pytest

pytestmark = pytest.mark.real_only

EMULATED = {"CUGUARD_EMULATE_LIMITED_MANAGED": 1}
SYNC_MODE = "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE"
UNSYNCHRONIZED = "stream-destroy-unsynchronized"
BUSY = "managed-access-while-busy"
HEALTHY = {
    "streams": "streams 7",
    "default-streams": "default-streams 8",
    "user-objects": "user-objects 5 early 0 late 1",
    "reset": "after reset: streams 7",
}


@pytest.fixture
def host(build, request):
    return build.tests / f"runtime-host-{getattr(request, 'param', 'static')}"


both_runtimes = pytest.mark.parametrize("host", ["static", "shared"], indirect=True)


@pytest.mark.parametrize("host", ["static", "shared", "per-thread"], indirect=True)
@pytest.mark.parametrize("settings", [{}, EMULATED | {SYNC_MODE: 4}], ids=["default", "strictest"])
def test_healthy_program_is_seen_and_unchanged(run_guarded, host, settings):
    result = run_guarded([host, *HEALTHY], settings | {"CUGUARD_PRINT_LEVEL": "note"})
    assert result.stdout.splitlines() == list(HEALTHY.values()), result.stderr
    assert (result.returncode, result.findings, result.stderr) == (0, [], "")
    seen = " ".join(result.summaries[0]["summary"]["calls"])
    for name in ("cuLaunchKernel", "cuStreamDestroy", "cuGraphDestroy", "cuUserObjectCreate"):
        assert name in seen


@both_runtimes
@pytest.mark.parametrize(
    ("mode", "warns", "waits"),
    [(0, False, False), (1, True, False), (2, True, False), (3, False, True), (4, True, True)],
)
def test_sync_modes_on_a_limited_device(run_guarded, host, mode, warns, waits):
    result = run_guarded([host, "busy-destroy"], EMULATED | {SYNC_MODE: mode})
    assert (result.returncode, result.stdout) == (0, "waited\n" if waits else "did not wait\n")
    assert result.checks == [UNSYNCHRONIZED] * warns


@pytest.mark.parametrize(("mode", "warns"), [(1, True), (4, False)])
def test_only_mode_1_acts_on_an_ordinary_device(run_guarded, host, mode, warns):
    result = run_guarded([host, "busy-destroy"], {SYNC_MODE: mode})
    assert (result.returncode, result.stdout) == (0, "did not wait\n")
    assert result.checks == [UNSYNCHRONIZED] * warns


@both_runtimes
def test_launch_on_a_dead_stream_is_refused(run_guarded, host):
    result = run_guarded([host, "dead-stream"])
    assert (result.returncode, result.stdout) == (0, "cudaErrorInvalidResourceHandle 0\n")
    assert result.checks == ["use-after-destroy"]
    assert "runtime_host.cu" in json.dumps(result.findings[0]["stacks"])


@both_runtimes
def test_stream_lost_to_a_reset_is_refused_and_work_goes_on(run_guarded, host):
    result = run_guarded([host, "stream-lost-to-reset", "streams"])
    assert (result.returncode, result.stdout) == (0, "cudaErrorInvalidResourceHandle\nstreams 7\n")
    assert result.checks == ["double-destroy"]


@both_runtimes
def test_managed_crash_is_explained(run_guarded, host):
    result = run_guarded([host, "managed-unsynchronized"], EMULATED)
    assert (result.returncode, result.checks) == (-signal.SIGSEGV, [BUSY])
    assert "add_one" in json.dumps(result.findings[0])


@both_runtimes
@pytest.mark.parametrize(
    ("case", "settings", "checks"),
    [
        ("synchronized", {}, []),
        ("unsynchronized", {SYNC_MODE: 3}, []),
        ("unsynchronized", {SYNC_MODE: 4}, [UNSYNCHRONIZED]),
        ("unsynchronized", {"CUGUARD_MANAGED_FAULT": "heal"}, [BUSY]),
    ],
    ids=["correct", "mode-3", "mode-4", "heal"],
)
def test_managed_memory_holds_the_kernels_result(run_guarded, host, case, settings, checks):
    result = run_guarded([host, f"managed-{case}"], EMULATED | settings)
    assert (result.returncode, result.stdout, result.checks) == (0, "managed 42\n", checks)


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="compute-sanitizer is missing")
@pytest.mark.parametrize("outermost", ["cuguard", "compute-sanitizer"])
def test_runs_beside_compute_sanitizer(run_bare, build, host, outermost):
    tools = [[build.cli, "run", "--"], ["compute-sanitizer"]]
    if outermost != "cuguard":
        tools.reverse()
    result = run_bare([*tools[0], *tools[1], host, "user-objects", "dead-stream"])
    assert HEALTHY["user-objects"] in result.stdout, result.stderr
    assert "cudaErrorInvalidResourceHandle 0" in result.stdout
    assert "ERROR SUMMARY" in result.stdout
    assert "cuguard error use-after-destroy" in result.stderr
