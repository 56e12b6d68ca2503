import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

HOSTS = Path(__file__).resolve().parent / "hosts"


@pytest.fixture
def host_env(host_env):
    """Hosts find mistakes.py, and do not believe that they are this test."""
    return host_env | {
        "PYTHONPATH": str(HOSTS),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_CURRENT_TEST": None,
    }


@pytest.fixture
def script(tmp_path):
    """script(source) is a command that runs it. Line 1 is the import of mistakes.py."""

    def write(source, python=sys.executable, name="job.py"):
        path = tmp_path / name
        imports = "import os, sys; from mistakes import *\n"
        path.write_text(imports + textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return [python, path]

    return write


@pytest.fixture
def run_as_text(run_guarded):
    """As run_guarded, with the default format and log."""

    def run(command, env=None, **options):
        defaults = {"CUGUARD_FORMAT": None, "CUGUARD_LOG_FILE": None}
        return run_guarded(command, defaults | (env or {}), **options)

    return run


@pytest.fixture(scope="session")
def compile_native(tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")

    def compile_as(name, *flags):
        command = ["c++", "-O1", "-g", HOSTS / "native.cpp", "-o", folder / name, *flags]
        subprocess.run([*command, "-ldl", "-pthread"], check=True)
        return folder / name

    return compile_as


@pytest.fixture(scope="session")
def native(compile_native):
    return compile_native("native")
