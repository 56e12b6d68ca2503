import json
import signal

import pytest


@pytest.fixture
def first_finding(run_guarded, host):
    """Runs a host that hangs, and kills itself once that has been reported."""

    def run(words, env=None):
        result = run_guarded(host(words), env, timeout=20)
        assert result.returncode == -signal.SIGKILL
        return result.records[0]

    return run


@pytest.mark.parametrize(("kind", "place"), [("extension", "call_python"), ("ctypes", "stalls.py")])
def test_deadlock_on_the_gil_is_reported_with_both_sides(
    kind, place, first_finding, survives, fails_bare
):
    fails_bare(f"stalls synchronize {kind} held")
    finding = first_finding(f"stalls synchronize {kind} held")
    assert (finding["check"], finding["severity"]) == ("callback-stalled", "warning")
    assert "GIL" in finding["message"]
    assert "cuStreamSynchronize" in finding["message"]
    callback, waiter = map(json.dumps, finding["stacks"])
    assert place in callback
    assert "stalls.py" in waiter
    survives(f"stalls synchronize {kind} released", ["ran"])


def test_any_other_deadlock_is_reported_after_the_sync_timeout(first_finding):
    finding = first_finding("stalls native_deadlock", {"CUGUARD_SYNC_TIMEOUT": "1"})
    assert finding["check"] == "callback-stalled"
    assert "wait_for_latch" in json.dumps(finding["stacks"][0])


def test_a_slow_callback_is_a_note_and_is_not_interrupted(survives):
    env = {"CUGUARD_SYNC_TIMEOUT": "1"}
    result = survives("stalls slow_jit_code", ["slept"], ["callback-stalled"], env=env)
    assert result.findings[0]["severity"] == "note"


def test_a_slow_callback_that_does_not_need_the_gil_is_silent(survives):
    survives("stalls slow_after_releasing_gil", ["ran"])


@pytest.mark.parametrize("kind", ["extension", "ctypes"])
@pytest.mark.parametrize(("mode", "warnings"), [(3, []), (4, ["stream-destroy-unsynchronized"])])
def test_stream_destroy_with_a_python_callback_pending(kind, mode, warnings, survives):
    env = {"CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE": mode, "CUGUARD_EMULATE_LIMITED_MANAGED": 1}
    lines = ["destroyed", "ran"]
    delay = 60_000 if warnings else 200  # a warning ends it
    timed_out = [*warnings, "stream-sync-timeout"]
    survives(f"stalls destroy {kind} held {delay}", lines, timed_out, env=env)
    survives(f"stalls destroy {kind} released {delay}", lines, warnings, env=env)


def test_a_destructor_that_calls_the_driver_is_reported_once(survives):
    lines = ["ran", "ran", "ran", "driver alive"]
    env = {"SETTLE_MICROSECONDS": 1_000_000}
    result = survives("stalls destructor_calls driver", lines, ["callback-calls-cuda"], env=env)
    assert "cuEventQuery" in result.findings[0]["message"]
    survives("stalls destructor_calls nothing", lines)
