"""The packages for other platforms, unpacked elsewhere and run under their emulators."""

import re
import shlex
import shutil
import subprocess

import pytest

WINDOWS_OWN = {"api-ms-win-core-synch-l1-2-0", "kernel32", "msvcrt", "ntdll"}


@pytest.fixture
def unpack(build, tmp_path):
    def run(platform):
        subprocess.run([build.root / "scripts/package", platform], check=True)
        archives = (build.root / "dist").glob(f"*-{platform}.*")
        folder = tmp_path / "José's программы"
        shutil.unpack_archive(max(archives, key=lambda path: path.stat().st_mtime), folder)
        assert not list(folder.rglob("*cuda.*"))
        assert list(folder.glob("*/include/cuguard.h"))
        return next(folder.iterdir())

    return run


def check_self_test(result):
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"^[1-9]\d+ passed, 0 failed, 0 skipped", result.stdout, re.MULTILINE)


def test_the_aarch64_tarball_passes_its_self_test_on_glibc_2_28(unpack, build, run_bare):
    prefix = unpack("linux-aarch64")
    assert (build.root / "build-aarch64/sysroot/lib64/libc-2.28.so").exists()
    runner = prefix / "libexec/cuguard/cuguard-scenarios"
    for binary in (prefix / "bin/cuguard", prefix / "lib/libcuguard.so", runner):
        dynamic = run_bare(["readelf", "--dynamic", binary]).stdout
        assert "libc.so.6" in dynamic and not re.search(r"RPATH|RUNPATH|libstdc\+\+", dynamic)

    # qemu does not follow an exec, so a script puts it back in front of the runner.
    moved = shlex.quote(str(runner.rename(runner.with_suffix(".aarch64"))))
    runner.write_text(f'#!/bin/sh\nexec qemu-aarch64 {moved} --emulator qemu-aarch64 "$@"\n')
    runner.chmod(0o755)
    emulate = [build.root / "scripts/emulate", "aarch64"]
    command = [*emulate, prefix / "bin/cuguard", "doctor"]
    check_self_test(run_bare([*command, "--self-test"], timeout=180))


def test_the_windows_zip_passes_its_self_test_with_no_other_dll(unpack, build, run_bare):
    folder = unpack("windows-x86_64")
    for name in ("cuguard.exe", "cuguard.dll", "cuguard-scenarios.exe"):
        headers = run_bare(["x86_64-w64-mingw32-objdump", "-p", folder / name]).stdout
        needed = set(re.findall(r"dll name: (\S+)\.dll", headers.lower()))
        assert needed - WINDOWS_OWN == ({"nvcuda"} if "scenarios" in name else set())

    command = [build.root / "scripts/emulate", "windows", folder / "cuguard.exe", "doctor"]
    check_self_test(run_bare([*command, "--self-test"], timeout=180))
