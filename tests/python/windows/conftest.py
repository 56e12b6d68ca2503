"""The Windows build, run under Wine."""

import json
import os
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
WINE = os.environ.get("WINE") or shutil.which("wine64", path="/usr/lib/wine:/usr/bin")


@pytest.fixture(scope="session")
def windows_build():
    folder = ROOT / "build-windows"
    if WINE is None or not (folder / "tests" / "cuguard-probe.exe").exists():
        pytest.skip("needs Wine and the Windows build: run scripts/test --cross")
    return folder


@pytest.fixture
def probe(windows_build):
    return windows_build / "tests" / "cuguard-probe.exe"


@pytest.fixture
def wine(run_bare, windows_build):
    # As in scripts/emulate: a heap placed at random can cover an address that Wine needs.
    fixed_layout = ["setarch", "--addr-no-randomize"]
    prefix = fixed_layout if run_bare([*fixed_layout, "true"]).returncode == 0 else []

    def run(*command, env=None, **options):
        settings = {
            "WINEPATH": windows_build / "fake-driver",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "winedbg.exe=d",
            "LC_ALL": "C.UTF-8",
        }
        return run_bare([*prefix, WINE, *command], settings | (env or {}), **options)

    return run


@pytest.fixture
def cuguard(wine, windows_build):
    return lambda *words, **options: wine(windows_build / "cuguard.exe", *words, **options)


@pytest.fixture
def guarded(cuguard, tmp_path):
    """Runs a program under `cuguard run`, with its JSON log parsed into the result."""

    def run(*command, flags=(), **options):
        log = tmp_path / "журнал 1.jsonl"
        log.unlink(missing_ok=True)
        result = cuguard(
            "run", "--format=json", f"--log-file=Z:{log}", *flags, "--", *command, **options
        )
        if log.exists():
            result.records.extend(map(json.loads, log.read_bytes().splitlines()))
        return result

    return run
