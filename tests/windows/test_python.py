"""The teardown gate and Python's stacks, on a real Windows CPython."""

from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PYTHON = HERE.parents[1] / ".deps" / "windows-python" / "python.exe"
HOST = HERE / "hosts" / "host.py"
NOTES = ["--print-level=note"]

pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason=f"no Windows CPython at {PYTHON}")


@pytest.fixture
def host_env(host_env, windows_build):
    return host_env | {"EXTENSION": f"Z:{windows_build}/tests/extension.dll"}


def functions(finding, label):
    (stack,) = (stack for stack in finding["stacks"] if stack["label"] == label)
    return [frame.get("function") for frame in stack["frames"]]


@pytest.mark.parametrize("kind", ["extension", "ctypes"])
def test_destructor_after_finalization(wine, guarded, kind):
    assert wine(PYTHON, HOST, "destructor", kind, "before").stdout == "calling\nran\ndone\n"
    assert wine(PYTHON, HOST, "destructor", kind, "after", timeout=20).stdout == "calling\n"
    late = guarded(PYTHON, HOST, "destructor", kind, "after", flags=NOTES)
    assert (late.returncode, late.stdout, late.checks) == (
        0,
        "calling\ndone\n",
        ["teardown-after-shutdown"],
    )
    twin = guarded(PYTHON, HOST, "destructor", kind, "before", flags=NOTES)
    assert (twin.returncode, twin.stdout, twin.checks) == (0, "calling\nran\ndone\n", [])


def test_thread_local_after_finalization(guarded):
    late = guarded(PYTHON, HOST, "thread_local", "after", flags=NOTES)
    assert (late.returncode, late.stdout, late.checks) == (0, "", ["teardown-after-shutdown"])
    twin = guarded(PYTHON, HOST, "thread_local", "before", flags=NOTES)
    assert (twin.returncode, twin.stdout, twin.checks) == (0, "thread-local destroyed\n", [])


def test_python_frames_and_test_name(guarded):
    (finding,) = guarded(PYTHON, HOST, "destroy_twice_in_a_test").findings
    stack = finding["stacks"][0]
    names = functions(finding, stack["label"])
    assert names[:2] == ["destroy_twice", "destroy_twice_in_a_test"]
    assert stack["test"] == "test_é.py::test_a"


def test_python_frames_of_other_threads(guarded):
    (finding,) = guarded(PYTHON, HOST, "stall", flags=[*NOTES, "--sync-timeout=0.5"]).findings
    # A closure has no name, so the report shows where it was queued.
    assert functions(finding, "callback") == ["stall", "<module>"]
    assert "stall" in functions(finding, "waiting")


def test_virtual_environment(wine, guarded, tmp_path):
    assert wine(PYTHON, "-m", "venv", "--without-pip", f"Z:{tmp_path}/env").returncode == 0
    result = guarded(tmp_path / "env" / "Scripts" / "python.exe", HOST, "destroy_twice")
    assert (result.returncode, result.checks) == (0, ["double-destroy"])
