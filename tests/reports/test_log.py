import json
import os
import pty
import re
import subprocess
import sys

import pytest

HEADLINE = "cuguard error double-destroy: "


def test_text_goes_to_standard_error_and_ends_with_a_summary(run_as_text, script):
    result = run_as_text(script("for _ in range(3): mistake()"))
    assert (result.returncode, result.stdout) == (0, "")
    lines = result.stderr.splitlines()
    assert re.match(rf"==\d+== {HEADLINE}", lines[0])
    assert result.stderr.count(HEADLINE) == 1
    assert "\x1b" not in result.stderr
    assert lines[-2].endswith("cuguard summary: 3 errors, 0 warnings")
    assert lines[-1].startswith("  2 repeats of double-destroy at mistakes.py:")


def test_a_correct_program_is_silent_unless_asked(run_as_text, run_guarded, script):
    assert run_as_text(script("dead()")).stderr == ""
    [record] = run_guarded(script("dead()"), {"CUGUARD_PRINT_LEVEL": "note"}).records
    assert record["summary"]["calls"]["cuStreamCreate"] == 1


def test_a_process_without_cuda_opens_and_prints_nothing(run_guarded, tmp_path):
    settings = {"CUGUARD_FORMAT": "wrong", "CUGUARD_PRINT_LEVEL": "note"}
    result = run_guarded([sys.executable, "-c", ""], settings | {"CUGUARD_RUN_STATE": tmp_path})
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, "", [])


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(host_env, build, script, no_color, coloured):
    screen, terminal = pty.openpty()
    env = {name: value for name, value in host_env.items() if value is not None}
    env |= {"LD_PRELOAD": str(build.library), "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run(script("mistake()"), env=env, stderr=terminal, check=True)
    shown = os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert b"double-destroy" in shown
    assert (b"\x1b[" in shown) == coloured


def test_the_log_path_is_expanded_once_and_appended_to(run_as_text, script, tmp_path):
    command = script("create(); os.chdir('/'); mistake(); print(os.getpid())")
    env = {"CUGUARD_LOG_FILE": "r%q{RANK}-%p-%%.log", "RANK": "3"}
    pid = run_as_text(command, env, cwd=tmp_path).stdout.strip()
    assert HEADLINE in (tmp_path / f"r3-{pid}-%.log").read_text()
    for _ in range(2):
        assert run_as_text(command, {"CUGUARD_LOG_FILE": tmp_path / "log"}).stderr == ""
    assert (tmp_path / "log").read_text().count(HEADLINE) == 2


def test_worker_processes_share_a_log_with_true_counts(run_guarded):
    source = """
import multiprocessing
def work():
    import mistakes
    for _ in range(50):
        mistakes.mistake()
for _ in range(4):
    multiprocessing.get_context("fork").Process(target=work).start()
"""
    result = run_guarded([sys.executable, "-c", source])
    assert len({finding["pid"] for finding in result.findings}) == 4
    [fingerprint] = {finding["fingerprint"] for finding in result.findings}
    repeat = {"fingerprint": fingerprint, "check": "double-destroy", "count": 49}
    assert [record["summary"]["repeats"] for record in result.summaries] == [[repeat]] * 4


@pytest.mark.parametrize("path", ["missing/log", "/dev/full", "pipe", "."])
def test_an_unusable_log_is_named_and_standard_error_stands_in(run_as_text, script, tmp_path, path):
    os.mkfifo(tmp_path / "pipe")
    result = run_as_text(script("mistake()"), {"CUGUARD_LOG_FILE": path}, cwd=tmp_path)
    assert result.returncode == 0
    assert result.stderr.count(f"CUGUARD_LOG_FILE: cannot write to '{path}'") == 1
    assert HEADLINE in result.stderr


def test_a_file_size_limit_does_not_kill_the_host(run_as_text, script, tmp_path):
    source = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
        mistake()
    """
    result = run_as_text(script(source), {"CUGUARD_LOG_FILE": tmp_path / "log"})
    assert result.returncode == 0
    assert HEADLINE in result.stderr


def test_a_record_that_does_not_fit_still_ends_its_line(run_as_text, script, tmp_path):
    env = {"CUGUARD_LOG_FILE": tmp_path / "log", "CUGUARD_FORMAT": "json"}
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    run_as_text(script(limit + "mistake()"), env)
    run_as_text(script("mistake()"), env)
    torn, finding, _summary = (tmp_path / "log").read_text().splitlines()
    assert (len(torn), json.loads(finding)["check"]) == (99, "double-destroy")


def test_a_closed_pipe_does_not_kill_the_host(host_env, build, native):
    reader, writer = os.pipe()
    os.close(reader)
    env = {name: value for name, value in host_env.items() if value is not None}
    env["LD_PRELOAD"] = str(build.library)
    status = subprocess.call([native, "twice"], env=env, stderr=writer)
    os.close(writer)
    assert status == 0


@pytest.mark.fake_only
@pytest.mark.parametrize("log", [None, "log"])
def test_reused_descriptors_are_never_written_to(run_as_text, script, tmp_path, log):
    source = """
        mistake()
        os.closerange(0, 100)
        for _ in range(20):
            os.set_inheritable(os.open("data", os.O_RDWR | os.O_CREAT), True)
        mistake()
    """
    assert run_as_text(script(source), {"CUGUARD_LOG_FILE": log}, cwd=tmp_path).returncode == 0
    assert (tmp_path / "data").read_bytes() == b""
    if log:
        assert (tmp_path / log).read_text().count(HEADLINE) == 2


def test_a_process_substitution_is_a_log(run_as_text, script):
    shell = ["bash", "-c", 'env CUGUARD_LOG_FILE=>(cat) "$@"', "bash"]
    result = run_as_text([*shell, *script("mistake()")])
    assert (result.stdout.count(HEADLINE), result.stderr) == (1, "")


@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd"])
def test_a_log_named_by_descriptor_never_becomes_the_hosts_file(
    run_as_text, script, tmp_path, folder
):
    command = script("os.dup2(os.open('data', os.O_RDWR | os.O_CREAT), 63); mistake()")
    result = run_as_text(command, {"CUGUARD_LOG_FILE": f"{folder}/63"}, cwd=tmp_path)
    assert (tmp_path / "data").read_bytes() == b""
    assert HEADLINE in result.stderr


def test_reporting_leaves_no_descriptor_open(run_guarded, script):
    source = """
        stream = dead()
        before = os.listdir("/proc/self/fd")
        destroy(stream)
        assert os.listdir("/proc/self/fd") == before
    """
    result = run_guarded(script(source))
    assert (result.returncode, result.checks) == (0, ["double-destroy"])


def test_pytest_does_not_swallow_the_findings_of_a_passing_test(run_as_text, script):
    _, path = script("def test_passes(): mistake()", name="test_job.py")
    result = run_as_text([sys.executable, "-m", "pytest", "-q", path.name], cwd=path.parent)
    assert result.returncode == 0
    assert HEADLINE in result.stderr


def test_findings_follow_a_reopened_standard_error(run_as_text, native, tmp_path):
    run_as_text([native, "reopened", tmp_path / "errors"])
    assert HEADLINE in (tmp_path / "errors").read_text()


def test_findings_follow_a_standard_error_set_with_dup2(run_as_text, script, tmp_path):
    own = tmp_path / "own.log"
    source = f"import os; log = open({str(own)!r}, 'w'); os.dup2(log.fileno(), 2); mistake()"
    run_as_text(script(source))
    assert "double-destroy" in own.read_text()
