import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture
def cuguard(build, run_bare, tmp_path):
    """Runs the command in the test's own folder."""
    return lambda *words, **options: run_bare([build.cli, *words], cwd=tmp_path, **options)


@pytest.fixture
def host():
    """host(n) is a command that makes n double destroys, all at one place."""
    script = Path(__file__).with_name("double_destroy_host.py")
    return lambda mistakes: [sys.executable, "-S", str(script), str(mistakes)]


@pytest.fixture
def install_in(build, tmp_path):
    """Copies the command and a library under a prefix of that name, and gives the command."""

    def install(name, library=build.library):
        for folder in ("bin", "lib"):
            (tmp_path / name / folder).mkdir(parents=True)
        if library:
            shutil.copy(library, tmp_path / name / "lib/libcuguard.so")
        return Path(shutil.copy(build.cli, tmp_path / name / "bin"))

    return install


@pytest.fixture
def compile_c(run_bare, tmp_path):
    def compile_c(name, source, *flags):
        result = run_bare(["gcc", "-xc", "-", "-o", tmp_path / name, *flags], input=source)
        assert result.returncode == 0, result.stderr
        return tmp_path / name

    return compile_c
