"""Builds twice, once for every package and once from a git URL, and uses each result elsewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BINARIES = ["bin/cuguard", "lib/libcuguard.so", "libexec/cuguard/cuguard-scenarios"]
HOST = Path(__file__).parents[1] / "command/double_destroy_host.py"
RELEASE_BUILD = "build-package/linux-x86_64"


def run(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.fixture(scope="module")
def package(build):
    run(build.root / "scripts/package", "linux-x86_64")
    return lambda pattern: max((build.root / "dist").glob(pattern), key=lambda p: p.stat().st_mtime)


def pip_install(folder, *words):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", *words)


@pytest.fixture
def tarball(package, tmp_path):
    run("tar", "-xf", package("*linux-x86_64.tar.gz"), "-C", tmp_path)
    return next(tmp_path.glob("cuguard-*"))


@pytest.fixture
def deb(package, tmp_path):
    # With this machine's list of packages, dpkg checks the dependencies without changing it.
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    options = [f"--root={root}", "--log=/dev/null", "--force-not-root", "--force-bad-path"]
    run("dpkg", *options, "--install", package("*_amd64.deb"))
    return root / "usr"


@pytest.fixture
def wheel(package, tmp_path):
    pip_install(tmp_path / "venv", "--no-index", package("*manylinux_2_28_x86_64.whl"))
    return tmp_path / "venv"


@pytest.fixture
def cmake_install(package, build, tmp_path):
    run("cmake", "--install", build.root / RELEASE_BUILD, "--prefix", tmp_path / "my tools")
    return tmp_path / "my tools"


@pytest.fixture
def git_url(build, tmp_path):
    # Optimizing would double the time, and the packages have shown that it works.
    settings = [f"build-dir={tmp_path}/build", "cmake.build-type=Debug"]
    settings.append("cmake.define.CMAKE_CXX_FLAGS_DEBUG=-O0")
    flags = [f"--config-settings={setting}" for setting in settings]
    pip_install(tmp_path / "venv", *flags, f"git+{build.root.as_uri()}")
    cache = (tmp_path / "build/CMakeCache.txt").read_text()
    assert re.search(r"CUGUARD_CUDA_INCLUDE:PATH=.*/nvidia/cu13/include", cache)
    shutil.rmtree(tmp_path / "build")
    return tmp_path / "venv"


def check_main_job(prefix, run_bare, folder, **env):
    def cuguard(*words):
        command = [prefix / "bin/cuguard", *words]
        return run_bare(command, env | {"TMPDIR": folder}, timeout=180, cwd=folder)

    doctor = cuguard("doctor")
    assert doctor.returncode == 0, doctor.stdout
    assert str(prefix / "lib/libcuguard.so") in doctor.stdout
    flags = ["--require-cuda", "--error-exitcode=9", "--format=json", "--log-file=log"]
    job = cuguard("run", *flags, "--", sys.executable, shutil.copy(HOST, folder), "2")
    assert (job.returncode, job.stdout, job.stderr) == (9, "survived\n", "")
    report = cuguard("report", "log").stdout
    assert re.search(r"double-destroy.* in destroy_again.*seen: 2 times", report, re.DOTALL)
    return cuguard


@pytest.mark.parametrize("form", ["tarball", "deb", "wheel", "cmake_install", "git_url"])
def test_the_installed_command_does_the_main_job(request, form, run_bare, tmp_path):
    prefix = request.getfixturevalue(form)
    cuguard = check_main_job(prefix, run_bare, tmp_path)
    assert all((prefix / name).exists() for name in [*BINARIES, "share/doc/cuguard/NOTICE"])
    run("cc", "-fsyntax-only", "-Wall", "-Werror", "-xc", prefix / "include/cuguard.h")
    assert not list(prefix.rglob("libcuda*"))
    # The other forms hold the same binaries as the tarball, or are built as the checkout is.
    if form in ("tarball", "cmake_install"):
        self_test = cuguard("doctor", "--self-test")
        assert self_test.returncode == 0, self_test.stdout + self_test.stderr


@pytest.mark.parametrize("name", BINARIES)
def test_a_released_binary_needs_only_glibc_2_28(tarball, build, name):
    elf = run("readelf", "--dynamic", "--version-info", "--wide", tarball / name)
    versions = re.findall(r"Name: GLIBC_(\S+)", elf)
    assert max(tuple(map(int, version.split("."))) for version in versions) <= (2, 28)
    needed = set(re.findall(r"Shared library: \[(?:lib)?([^.]+)", elf))
    assert "gcc_s" not in needed or not name.startswith("lib/")
    if name.startswith("libexec"):
        needed.remove("cuda")
    assert needed <= {"c", "m", "dl", "rt", "pthread", "gcc_s", "ld-linux-x86-64"}
    assert not re.search("RPATH|RUNPATH", elf)
    assert str(build.root / ".deps").encode() not in (tarball / name).read_bytes()


def test_the_library_works_on_glibc_2_28_with_the_libgcc_of_its_day(tarball, build, tmp_path):
    old_gcc = build.root / ".deps/libgcc-7"
    if not old_gcc.exists():
        channel = ["--override-channels", "--channel=conda-forge"]
        run("micromamba", "create", "--yes", "--no-deps", "-p", old_gcc, *channel, "libgcc-ng=7.5")
    (old_glibc,) = (build.root / ".deps").glob("x86_64-conda-linux-gnu/*/sysroot/lib64")
    loader = [old_glibc / "ld-linux-x86-64.so.2", "--library-path", f"{old_gcc}/lib:{old_glibc}"]
    library = tarball / "lib/libcuguard.so"
    # The variables must not reach env itself, which belongs to this machine's glibc.
    preload = ["env", "LD_BIND_NOW=1", f"LD_PRELOAD={library}"]
    loaded = run(*preload, "LD_TRACE_LOADED_OBJECTS=1", *loader, tarball / "bin/cuguard")
    assert str(library) in loaded
    assert f"{old_glibc}/libc.so.6" in loaded
    assert run(*preload, *loader, tarball / "bin/cuguard", "--version").startswith("cuguard ")
