"""What the library brings into a process, with and without CUDA."""

import re
import subprocess
import sys

import pytest

# The C runtime's entry points that cuguard stands in front of.
C_HOOKS = {
    "__gmon_start__",
    "dlclose",
    "sigaction",
    "signal",
    "__sysv_signal",
    "_exit",
    "_Exit",
    "quick_exit",
}
C_HOOKS |= {"__cxa_finalize", "__cxa_thread_atexit_impl"}
C_HOOKS |= {"abort", "__assert_fail"}
C_HOOKS |= {"setenv", "unsetenv", "putenv", "clearenv"}
C_HOOKS |= {"cuguard_on_block_allocated", "cuguard_on_block_freed"}

DESCRIBE_PROCESS = """
import os
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(status["Threads"], status["SigCgt"], status["SigBlk"], sorted(os.listdir("/proc/self/fd")))
libraries = {line.split("/")[-1] for line in open("/proc/self/maps") if ".so" in line}
print(sorted(name for name in libraries if not name.startswith("libcuguard")))
"""


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exports_of(library):
    return set(output_of("nm", "-D", "--defined-only", "--just-symbols", library).split())


def test_needs_only_the_c_runtime(build):
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "-d", build.library))
    assert "libc.so.6" in needed
    allowed = re.compile(r"(libc|libm|libdl|libpthread|ld-linux[\w-]*)\.so\.\d")
    assert [name for name in needed if not allowed.fullmatch(name)] == []


def test_exports_only_its_hooks(build):
    assert exports_of(build.library) == C_HOOKS


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE": 4,
            "CUGUARD_EMULATE_LIMITED_MANAGED": 1,
            "CUGUARD_MANAGED_FAULT": "heal",
            "CUGUARD_LEAK_CHECK": 1,
            "CUGUARD_ERROR_EXITCODE": 9,
        },
    ],
)
def test_is_inert_without_cuda(run_bare, run_guarded, tmp_path, settings):
    command = [sys.executable, "-c", DESCRIBE_PROCESS]
    guarded = run_guarded(command, settings)
    assert (guarded.returncode, guarded.stderr) == (0, "")
    assert guarded.stdout == run_bare(command).stdout
    assert list(tmp_path.iterdir()) == []


def test_findings_never_go_to_standard_output(run_bare, build):
    result = run_bare([build.tests / "cuguard-demo", "dead-stream"], {"LD_PRELOAD": build.library})
    assert result.returncode == 0
    assert result.stdout == "flush returned CUDA_ERROR_INVALID_HANDLE, and the program goes on\n"
    assert re.match(r"==\d+== cuguard error use-after-destroy: cuStreamSynchronize", result.stderr)
    assert re.search(r"destroyed, thread \d+: +Pipeline::close\(\)", result.stderr)
    assert re.search(r"flush_after_close\(\) demo.cpp:\d+", result.stderr)


@pytest.mark.fake_only
def test_demo_tells_its_story(run_bare, build):
    result = run_bare([build.root / "scripts" / "demo"], timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "fake driver" in result.stdout
    assert result.stdout.count("killed by SIGSEGV") == 2
    assert result.stdout.count("the answer is 42") == 2
    assert "cuguard error managed-access-while-busy" in result.stdout
