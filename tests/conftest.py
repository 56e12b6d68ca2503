"""Fixtures that every Python test shares: the build's outputs, and a way to run a host."""

import functools
import itertools
import json
import os
import resource
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
INHERITED_SETTINGS = ("CUGUARD_", "CUDA_PYTHON_STREAM_DESTROY_", "FAKE_CUDA_", "LD_PRELOAD")
EXTRA_PYTHONS = sorted((ROOT / ".deps" / "pythons").glob("*/bin/python"))
NO_EXTRAS = pytest.mark.skip(reason="no other interpreter: run scripts/setup-pythons")


def pytest_addoption(parser):
    parser.addoption("--driver", choices=["fake", "real"], default="fake")
    parser.addoption("--build-dir", type=Path, default=ROOT / "build")


def pytest_configure(config):
    config.addinivalue_line("markers", "fake_only: needs the fake driver")
    config.addinivalue_line("markers", "real_only: needs a GPU")
    config.addinivalue_line("markers", "on_python(since, but): the versions that a test is for")
    # Many hosts here are meant to crash.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


@functools.cache
def version_of(python):
    text = subprocess.check_output([python, "-Sc", "import sys; print(*sys.version_info[:2])"])
    return tuple(map(int, text.split()))


def applies(item):
    other = "real" if item.config.getoption("driver") == "fake" else "fake"
    if item.get_closest_marker(f"{other}_only"):
        return False
    marker = item.get_closest_marker("on_python")
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    python = parameters.get("python", sys.executable)
    if marker is None or python is None:
        return True
    version = version_of(python)
    return version >= marker.kwargs.get("since", ()) and version != marker.kwargs.get("but")


def pytest_collection_modifyitems(config, items):
    """A test for another driver or Python is left out, so that a skip means a missing tool."""
    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


@dataclass(frozen=True)
class Build:
    root: Path
    dir: Path
    library: Path
    cli: Path
    fake_driver_dir: Path
    tests: Path


@dataclass(frozen=True)
class Result:
    returncode: int | None  # negative for a signal, None after a time-out
    stdout: str
    stderr: str
    records: list[dict]  # every line of the JSON log

    @property
    def timed_out(self):
        return self.returncode is None

    @property
    def findings(self):
        return [record for record in self.records if "check" in record]

    @property
    def checks(self):
        return [finding["check"] for finding in self.findings]

    @property
    def summaries(self):
        return [record for record in self.records if "summary" in record]

    @property
    def troubles(self):
        return [record for record in self.records if "trouble" in record]


@pytest.fixture(scope="session")
def build(request):
    folder = request.config.getoption("build_dir").resolve()
    return Build(
        root=ROOT,
        dir=folder,
        library=folder / "libcuguard.so",
        cli=folder / "cuguard",
        fake_driver_dir=folder / "fake-driver",
        tests=folder / "tests",
    )


@pytest.fixture(scope="session")
def driver(request):
    """Either "fake" or "real"."""
    return request.config.getoption("driver")


@pytest.fixture(scope="session")
def size():
    """size(quick, long) picks an amount for the form being run. LONG_TESTS=1 asks for the long."""
    return lambda quick, long: long if os.environ.get("LONG_TESTS") == "1" else quick


@pytest.fixture(
    params=[
        pytest.param(sys.executable, id="default"),
        *(pytest.param(path, id=path.parents[1].name) for path in EXTRA_PYTHONS),
        *([] if EXTRA_PYTHONS else [pytest.param(None, id="others", marks=NO_EXTRAS)]),
    ]
)
def python(request):
    """This interpreter, and each that scripts/setup-pythons has installed."""
    return request.param


@pytest.fixture
def host_env(build, driver):
    """An environment that reaches the chosen driver and has none of the caller's settings."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(INHERITED_SETTINGS)}
    if driver == "fake":
        folders = [str(build.fake_driver_dir), env.get("LD_LIBRARY_PATH")]
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return env


@pytest.fixture
def run_bare(host_env):
    """run_bare(command, env={}, timeout=60, input="", cwd=None). None in env unsets a variable."""

    def run(command, env=None, timeout=60, input="", cwd=None):
        merged = {k: str(v) for k, v in (host_env | (env or {})).items() if v is not None}
        with subprocess.Popen(
            [str(word) for word in command],
            env=merged,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(input, timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                return Result(None, *process.communicate(), [])
        return Result(process.returncode, stdout, stderr, [])

    return run


@pytest.fixture
def run_guarded(run_bare, build, tmp_path):
    """As run_bare, with the library preloaded and its JSON log parsed into the result."""
    serial = itertools.count()

    def run(command, env=None, **options):
        log = tmp_path / f"cuguard-{next(serial)}.jsonl"
        settings = {
            "LD_PRELOAD": build.library,
            "CUGUARD_FORMAT": "json",
            "CUGUARD_LOG_FILE": str(log).replace("%", "%%"),
        }
        result = run_bare(command, settings | (env or {}), **options)
        if log.exists():
            result.records.extend(json.loads(line) for line in log.read_bytes().splitlines())
        return result

    return run
