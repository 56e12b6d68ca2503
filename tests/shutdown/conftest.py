import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


@pytest.fixture
def host_env(host_env, build, driver):
    return host_env | {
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


@pytest.fixture
def fails_bare(run_bare, host, driver):
    """Holds a host to a crash or a hang without the library. A Python error would prove nothing."""

    def run(words, env=None):
        result = run_bare(host(words), env, timeout=1 if driver == "fake" else 5)
        assert result.timed_out or result.returncode < 0, (words, result)

    return run
