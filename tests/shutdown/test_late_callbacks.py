import importlib.util
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

WITHHELD = ["teardown-after-shutdown"]
RACING = {"SETTLE_MICROSECONDS": "0"}
NEEDS_CFFI = pytest.mark.skipif(not importlib.util.find_spec("cffi"), reason="needs cffi")
KINDS = [
    "extension",
    "ctypes",
    pytest.param("cffi", marks=NEEDS_CFFI),
    "python_helper",
    "forwarded",
]


@pytest.mark.parametrize("kind", KINDS)
def test_graph_destroyed_after_finalization_crashes_bare(kind, fails_bare):
    fails_bare(f"late inline {kind} after")


@pytest.mark.parametrize("kind", KINDS)
def test_graph_destroyed_after_finalization(kind, python, survives):
    result = survives(f"late inline {kind} after", [], WITHHELD, python)
    # A closure must be withheld before it is entered, since finalization may have freed it.
    assert ("closure" in result.findings[0]["message"]) == (kind in ("ctypes", "cffi"))


@pytest.mark.parametrize("when", ["before", "during"])
def test_the_finalizing_thread_still_runs_its_destructors(when, python, survives):
    survives(f"late inline extension {when}", ["ran"], [], python)


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("kind", KINDS)
def test_destructor_on_the_drivers_thread(kind, when, survives):
    survives(f"late on_driver_thread {kind} {when} destructor", ["driver alive"], WITHHELD)
    survives(f"late on_driver_thread {kind} before destructor", ["ran", "driver alive"])


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("role", ["destructor", "host_function", "host_node", "stream_callback"])
def test_every_kind_of_callback(role, when, survives, fails_bare):
    fails_bare(f"late on_driver_thread extension {when} {role}")
    result = survives(f"late on_driver_thread extension {when} {role}", ["driver alive"], WITHHELD)
    assert result.findings[0]["severity"] == ("note" if role == "destructor" else "warning")
    survives(f"late on_driver_thread extension atexit {role}", ["ran", "driver alive"])


def test_the_gate_is_open_for_the_last_atexit_handler(python, survives):
    survives("late handler_registered_first", ["ran", "driver alive"], [], python)


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("library", ["native_callbacks", "python_helper"])
def test_native_destructors_still_run(library, when, survives):
    survives(f"late without_python {library} {when}", ["ran", "driver alive"])


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("role", ["destructor", "host_function"])
def test_jit_code_still_runs(role, when, survives):
    survives(f"late jit_code {role} {when}", ["ran", "driver alive"])


def test_jit_code_queued_after_finalization_runs(survives):
    survives("late jit_code_queued_after_finalization", ["ran", "driver alive"])


@pytest.mark.on_python(since=(3, 15))  # older ones do not wait after the atexit handlers
def test_the_gate_is_open_while_finalization_waits(python, survives, run_bare, host):
    for case in [
        "holding_a_guard host_function",
        "holding_a_guard destructor",
        "thread_started_at_exit",
    ]:
        assert run_bare(host(f"late {case}", python)).stdout == "ran\n"
        survives(f"late {case}", ["ran"], [], python)


@pytest.mark.on_python(since=(3, 14))  # in older ones, Py_GetVersion rewrites its text at each call
def test_the_gate_stands_aside_on_an_unknown_version(python, survives):
    survives("late claiming_version 3.", ["driver alive"], WITHHELD, python)
    survives("late claiming_version 3.99", ["ran", "driver alive"], [], python)


def test_callback_running_at_shutdown_fails_bare(fails_bare):
    fails_bare("late already_running extension")


@pytest.mark.parametrize("kind", ["extension", "ctypes", "forwarded"])
def test_shutdown_waits_for_a_running_callback(kind, python, survives):
    survives(f"late already_running {kind}", ["ran", "driver alive"], [], python)


def test_shutdown_does_not_wait_for_a_native_callback(survives):
    survives("late native_waiting_for_exit", ["driver alive"])


@pytest.mark.parametrize("meddling", ["_clear", "_run_exitfuncs"])
def test_emptying_atexit_is_not_a_shutdown(meddling, python, survives):
    words = f"late already_running extension {meddling}"
    survives(words, ["ran", "ran", "ran", "driver alive"], [], python)


@pytest.mark.fake_only  # at exit the real driver may wait for its thread, with or without cuguard
def test_a_blocked_callback_does_not_hold_up_the_exit(python, survives):
    survives("late start_waiting_callback", [], [], python, {"CUGUARD_SYNC_TIMEOUT": "600"})


def test_a_forked_child_does_not_wait_for_its_parents_callback(survives):
    survives("late forked_child", ["child exited 0", "driver alive"])


def test_report_mode_speaks_and_lets_it_crash(run_guarded, host):
    env = {"CUGUARD_ON_FINDING": "report", "CUGUARD_PRINT_LEVEL": None}
    result = run_guarded(host("late inline extension after"), env)
    assert result.returncode < 0
    assert result.checks == WITHHELD


@pytest.mark.on_python(but=(3, 12))  # its ctypes cannot be imported twice
def test_a_second_interpreter_gets_a_gate_of_its_own(run_guarded, build):
    libpython = Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))
    if ".so" not in libpython.name or not libpython.exists():
        pytest.skip("needs a shared libpython")
    lives = [f"import late; late.{life}()" for life in ("first_life", "second_life")]
    env = {"PYTHONPATH": Path(__file__).parent / "hosts", "PYTHONHOME": sys.base_prefix}
    result = run_guarded([build.tests / "shutdown" / "embedder", libpython, *lives], env)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == ["new", "ran", "driver alive"]
    assert result.checks == WITHHELD


def test_racing_shutdowns_fail_bare(crashes_or_hangs):
    assert any(crashes_or_hangs(f"racing {seed}", RACING) for seed in range(16))


def test_racing_shutdowns(python, run_guarded, host, size):
    env = {"CUGUARD_PRINT_LEVEL": None} | RACING

    def outcome(seed):
        result = run_guarded(host(f"racing {seed}", python), env, timeout=20)
        # The host functions that lose the race are reported.
        others = [
            finding
            for finding in result.findings
            if finding["check"] not in WITHHELD or "a host function" not in finding["message"]
        ]
        return seed, (result.returncode, result.stdout, result.stderr, others)

    with ThreadPoolExecutor(2) as pool:
        outcomes = dict(pool.map(outcome, range(size(16, 1000))))
    assert {
        seed: got for seed, got in outcomes.items() if got != (0, "driver alive\n", "", [])
    } == {}
