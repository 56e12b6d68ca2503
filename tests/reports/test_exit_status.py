import os
import signal
import subprocess
from pathlib import Path

import pytest

NINE = {"CUGUARD_ERROR_EXITCODE": 9}


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("dead()", 0),
        ("mistake()", 9),
        ("mistake(); sys.exit(3)", 3),
        ("mistake(); sys.exit(256)", 9),
        ("mistake(); os._exit(0)", 9),
        ("dead(); os._exit(0)", 0),
    ],
)
def test_only_a_zero_after_a_finding_is_changed(run_guarded, script, source, status):
    result = run_guarded(script(source), NINE)
    assert result.returncode == status
    assert len(result.summaries) == len(result.findings)


def test_a_suppressed_finding_changes_nothing(run_guarded, script, tmp_path):
    (tmp_path / "all.supp").write_text("*:*")
    env = NINE | {"CUGUARD_SUPPRESSIONS": tmp_path / "all.supp", "CUGUARD_ON_FINDING": "abort"}
    result = run_guarded(script("mistake()"), env)
    assert (result.returncode, result.records) == (0, [])


def test_a_finding_in_a_destructor_counts_and_no_output_is_lost(run_guarded, native):
    result = run_guarded([native, "late"], NINE)
    assert (result.returncode, result.stdout) == (9, "buffered\nexit handler\n")
    assert result.records == [*result.findings, *result.summaries]
    assert result.summaries[0]["summary"]["errors"] == 1


def test_an_exit_that_waits_for_another_threads_report_has_its_status(run_guarded, native):
    # The exit comes later each time, until it has come after the report began.
    for microseconds in (500 << doublings for doublings in range(16)):
        result = run_guarded([native, "racing-exit", microseconds], NINE)
        assert result.returncode in ((9,) if result.summaries else (0, 9)), microseconds
        if result.summaries and microseconds >= 16_000:
            return
    pytest.fail("no run reached the report")


def test_leaving_from_a_signal_handler_changes_the_status_only(run_guarded, native):
    result = run_guarded([native, "signal-exit"], NINE)
    assert (result.returncode, result.checks, result.summaries) == (9, ["double-destroy"], [])


@pytest.mark.parametrize(("source", "status"), [("mistake()", 9), ("dead()", 0)])
def test_a_parent_that_ignores_its_child_still_fails(run_guarded, script, source, status):
    result = run_guarded(["sh", "-c", '"$@"; true', "sh", *script(source)], NINE)
    assert result.returncode == status


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
@pytest.mark.parametrize(("source", "status"), [("mistake()", 9), ("dead()", 0)])
def test_another_users_marks_change_nothing(run_guarded, script, source, status):
    job = """
        mark=/tmp/cuguard-finding-$$-$(cut -d' ' -f22 /proc/$$/stat); echo $mark
        touch $mark $mark-AAAAAA; chown 65534 $mark $mark-AAAAAA; "$@"; true
    """
    result = run_guarded(["sh", "-c", job, "sh", *script(source)], NINE)
    left = list(Path("/tmp").glob(Path(result.stdout.strip()).name + "*"))
    for path in left:
        path.unlink()
    assert (result.returncode, len(left)) == (status, 2)


@pytest.mark.fake_only
def test_a_run_that_cannot_start_a_thread_says_so_and_fails(run_guarded, run_bare, build, script):
    source = """
        # No stack of this size can be mapped.
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
        create()
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
        assert libc.pthread_setattr_default_np(attributes) == 0
        assert cuda.cuMemAllocManaged(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(4), 1) == 0
    """
    limited = {"CUGUARD_EMULATE_LIMITED_MANAGED": 1}
    result = run_guarded(["sh", "-c", '"$@"; echo $?', "sh", *script(source)], limited | NINE)
    assert (result.returncode, result.stdout) == (9, "9\n")
    [trouble] = result.troubles
    assert trouble["stopped"] and trouble["trouble"].endswith("a thread could not be started")
    flags = ["--error-exitcode", 9, "--print-level", "note"]
    result = run_bare([build.cli, "run", *flags, *script(source)], limited)
    assert result.returncode == 9
    assert "cuguard: checking has stopped" in result.stderr
    assert "0 errors, 0 warnings, but checking stopped early" in result.stderr


@pytest.mark.fake_only
def test_a_signal_handler_may_exit_while_cuguard_holds_a_lock(run_guarded, tmp_path):
    host = tmp_path / "host"
    source = Path(__file__).with_name("hosts") / "interrupted.c"
    subprocess.run(["cc", source, "-o", host, "-ldl"], check=True)
    for nth in range(1, 1000):
        result = run_guarded([host, nth], NINE, timeout=20)
        assert (nth, result.returncode, result.findings) == (nth, 0, [])
        assert result.stdout.endswith("destroyed 0\n")
        if "interrupted" not in result.stdout:
            break
    assert 1 < nth < 999


def test_a_later_child_does_not_inherit_the_failure(run_guarded, script):
    source = """
        import subprocess
        mistake()
        print(subprocess.call(["true"]), flush=True)
        if os.fork() == 0:
            os._exit(0)
        print(os.wait()[1])
    """
    result = run_guarded(script(source), NINE)
    assert (result.returncode, result.stdout) == (9, "0\n0\n")
    assert len(result.summaries) == 1


def test_abort_stops_at_the_first_error(run_guarded, script):
    result = run_guarded(script("mistake(); print('on')"), {"CUGUARD_ON_FINDING": "abort"})
    assert (result.returncode, result.stdout) == (-signal.SIGABRT, "")
    assert (result.checks, len(result.summaries)) == (["double-destroy"], 1)


@pytest.mark.parametrize(
    ("source", "files"), [("dead()", ["cuda-seen"]), ("mistake()", ["cuda-seen", "finding"])]
)
def test_the_launcher_is_told(run_guarded, script, tmp_path, source, files):
    state = tmp_path / "state"
    state.mkdir()
    result = run_guarded(script("os.environ.clear(); " + source), {"CUGUARD_RUN_STATE": state})
    assert result.troubles == []
    assert sorted(path.name for path in state.iterdir()) == files
