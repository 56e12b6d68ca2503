"""While the command waits for the program, the pair must behave as the program alone would."""

import contextlib
import os
import select
import signal
import subprocess
import sys

import pytest

# Real-time signals queue, so a second delivery cannot merge with the first.
QUEUED, LAST = signal.SIGRTMIN, signal.SIGRTMAX
NAME_SIGNALS = f"""
import os, signal
wanted = {{signal.SIGINT, signal.SIGTERM, signal.SIGHUP, {QUEUED:d}, {LAST:d}}}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
while True:
    print(int(signal.sigwait(wanted)), flush=True)
"""


def next_line(process):
    assert select.select([process.stdout], [], [], 30)[0], "the program is silent"
    return process.stdout.readline()


def received(process):
    """All that has reached the program: the highest signal is passed on after the others."""
    process.send_signal(LAST)
    return list(iter(lambda: int(next_line(process)), LAST))


@pytest.fixture
def start(build, host_env, tmp_path):
    started = []

    def start(script=NAME_SIGNALS, **options):
        command = [build.cli, "run", "--error-exitcode", "9", sys.executable, "-S", "-c", script]
        env = host_env | {"TMPDIR": str(tmp_path)}
        process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, bufsize=0, **options)
        started.append(process)
        if script == NAME_SIGNALS:
            process.program = int(next_line(process))
            assert received(process) == []
        return process

    yield start
    for process in started:
        with process, contextlib.suppress(ProcessLookupError):
            process.kill()


@pytest.fixture
def on_terminal(start):
    keyboard, terminal = os.openpty()
    name = os.ttyname(terminal)
    # A session leader takes the first terminal that it opens.
    process = start(start_new_session=True, preexec_fn=lambda: os.open(name, os.O_RDWR))
    os.close(terminal)
    with open(keyboard, "wb", buffering=0) as process.keyboard:
        yield process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, QUEUED])
def test_a_signal_to_the_command_is_passed_on(start, number):
    process = start()
    process.send_signal(number)
    assert received(process) == [number]


def test_a_signal_to_the_group_arrives_once(start):
    process = start(start_new_session=True)
    os.killpg(process.pid, QUEUED)
    assert received(process) == [QUEUED]
    process.send_signal(QUEUED)
    assert received(process) == [QUEUED]


def test_control_c_arrives_once(on_terminal):
    # Holding the command back until the program has its own copy keeps the two from merging.
    on_terminal.send_signal(signal.SIGSTOP)
    os.waitpid(on_terminal.pid, os.WUNTRACED)
    on_terminal.keyboard.write(b"\x03")
    assert int(next_line(on_terminal)) == signal.SIGINT
    on_terminal.send_signal(signal.SIGCONT)
    assert received(on_terminal) == []


def test_a_hang_up_which_only_the_session_leader_gets_is_passed_on(on_terminal):
    on_terminal.keyboard.close()
    assert int(next_line(on_terminal)) == signal.SIGHUP


def test_job_control_stops_and_resumes_both(start):
    process = start(preexec_fn=os.setpgrp)
    os.killpg(process.pid, signal.SIGTSTP)
    assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
    os.killpg(process.pid, signal.SIGCONT)
    assert received(process) == []


def test_killing_the_command_kills_the_program(start):
    process = start()
    process.kill()
    assert next_line(process) == b""


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGTERM])
def test_the_command_dies_as_the_program_did(start, number):
    assert start(f"import os; os.kill(os.getpid(), {number:d})").wait(30) == -number


def test_closing_the_output_is_seen_at_once(start):
    assert next_line(start("import os, time; os.close(1); time.sleep(60)")) == b""


def test_masks_and_ignored_signals_are_inherited(start):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGUSR1})

    script = "from signal import *; print(getsignal(SIGCHLD) == SIG_IGN, "
    script += "pthread_sigmask(SIG_BLOCK, []) == {SIGUSR1}); raise SystemExit(5)"
    process = start(script, preexec_fn=prepare)
    assert (next_line(process), process.wait(30)) == (b"True True\n", 5)
