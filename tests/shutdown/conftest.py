import subprocess
import sys
import time
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


@pytest.fixture
def host_env(host_env, build, driver, tmp_path):
    return host_env | {
        "STARTED_FILE": str(tmp_path / "started"),
        "SHUTDOWN_LIBRARIES": str(build.tests / "shutdown"),
        "SETTLE_MICROSECONDS": "30000" if driver == "fake" else "200000",
        "CUGUARD_PRINT_LEVEL": "note",
        "PYTHONWARNINGS": "ignore::DeprecationWarning",
    }


@pytest.fixture
def host():
    """host("late inline ctypes after") is the command that runs that case of hosts/late.py."""

    def command(words, python=sys.executable):
        script, *arguments = words.split()
        return [python, HERE / "hosts" / f"{script}.py", *arguments]

    return command


@pytest.fixture
def survives(run_guarded, host):
    """Runs a host guarded, and holds it to a clean exit, these lines and these findings."""

    def run(words, lines, checks=(), python=sys.executable, env=None):
        result = run_guarded(host(words, python), env, timeout=20)
        assert (result.returncode, result.stderr) == (0, ""), words
        assert result.stdout.splitlines() == lines, words
        assert result.checks == list(checks), words
        return result

    return run


def is_asleep(pid):
    try:
        return all(") S " in path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat"))
    except OSError:  # a thread has just ended
        return False


@pytest.fixture
def crashes_or_hangs(host, host_env, driver):
    """Whether a host does so without the library, after it has started CUDA.

    Only the time in which all its threads sleep counts toward a hang, so a slow host is not a hung
    one. The real driver spins while it waits, so there all the time after the start counts.
    """
    started, step = Path(host_env["STARTED_FILE"]), 0.02

    def run(words, env=None):
        started.unlink(missing_ok=True)
        seconds_left, deadline = 1 if driver == "fake" else 5, time.monotonic() + 60
        with subprocess.Popen(host(words), env=host_env | (env or {})) as process:
            while process.poll() is None and seconds_left > 0 and time.monotonic() < deadline:
                time.sleep(step)
                if started.exists() and (driver == "real" or is_asleep(process.pid)):
                    seconds_left -= step
            status = process.poll()
            process.kill()
        assert started.exists(), words
        return seconds_left <= 0 if status is None else status < 0

    return run


@pytest.fixture
def fails_bare(crashes_or_hangs):
    """Holds a host to a crash or a hang without the library. A Python error would prove nothing."""

    def run(words):
        assert crashes_or_hangs(words), words

    return run
