"""The Windows build, run under Wine."""

import json
from subprocess import DEVNULL, PIPE, Popen

import pytest


@pytest.fixture(scope="session")
def windows_build(build):
    folder = build.root / "build-windows"
    if not (folder / "tests" / "cuguard-probe.exe").exists():
        pytest.skip("needs the Windows build: run scripts/test --cross")
    return folder


@pytest.fixture
def probe(windows_build):
    return windows_build / "tests" / "cuguard-probe.exe"


@pytest.fixture(scope="session")
def emulator(build, windows_build):
    """Wine takes seconds to start and stop its services. An idle shell keeps them up."""
    command = [build.root / "scripts" / "emulate", "windows"]
    with Popen([*command, "cmd"], stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as shell:
        assert shell.stdout.read(1), "Wine did not start"
        yield command


@pytest.fixture
def wine(run_bare, emulator):
    return lambda *command, **options: run_bare([*emulator, *command], **options)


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
