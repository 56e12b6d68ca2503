"""The loader finds for a guarded program what it finds for a bare one."""

import subprocess
import sys
from pathlib import Path

import pytest

HOSTS = Path(__file__).with_name("hosts")
LIBRARY = ["-shared", "-fPIC"]
INVALID_HANDLE = 400


@pytest.fixture(scope="module")
def compile_c(tmp_path_factory):
    """compile_c(name, source, *flags), where the source is a file in hosts/ or a line of C."""
    folder = tmp_path_factory.mktemp("loader")

    def compile_as(name, source, *flags):
        text = (HOSTS / source).read_text() if source.endswith(".c") else source
        command = ["cc", "-xc", "-", "-xnone", "-o", folder / name, *flags, "-ldl"]
        subprocess.run(command, input=text, text=True, check=True)
        return folder / name

    return compile_as


@pytest.fixture(scope="module")
def reloader(compile_c):
    return compile_c("reloader", "reloader.c")


@pytest.fixture
def cannot_tell(run_bare, run_guarded):
    def check(command, output, env=None, **options):
        for run in (run_bare, run_guarded):
            result = run(command, env, **options)
            assert (result.returncode, result.stdout, result.stderr) == (0, output, "")
            assert result.records == []

    return check


@pytest.mark.parametrize("flags", ["", "-DPOINTERS", "-DPOINTERS -Wl,-Bsymbolic"])
def test_a_library_keeps_its_own_definitions(compile_c, reloader, cannot_tell, run_guarded, flags):
    library = compile_c("libown.so", "own_names.c", *LIBRARY, *flags.split())
    cannot_tell([reloader, library, "work", 1, 3], "0 0 0 ")
    mistaken = run_guarded([reloader, library, "work", 2, 1])
    assert (mistaken.stdout, mistaken.checks) == (f"{INVALID_HANDLE} ", ["double-destroy"])


def test_a_weak_reference_stays_null_without_a_driver(compile_c, cannot_tell):
    source = "__attribute__((weak)) int cuStreamCreate(); int main() { return !!cuStreamCreate; }"
    cannot_tell([compile_c("weak", source)], "")


def test_a_driver_is_guarded_each_time_it_is_loaded(compile_c, reloader, cannot_tell, run_guarded):
    source = "int cuGraphUpload(long executable) { return executable; }"
    driver = compile_c("unloadable.so", source, *LIBRARY, "-Wl,-soname,libcuda.so.1")
    command = [reloader, driver, "cuGraphUpload", 7, 20]
    cannot_tell(command, "7 " * 20)
    [summary] = run_guarded(command, {"CUGUARD_PRINT_LEVEL": "note"}).summaries
    assert summary["summary"]["calls"] == {"cuGraphUpload": 20}


@pytest.mark.fake_only
def test_a_driver_in_another_namespace_is_left_alone(compile_c, cannot_tell):
    cannot_tell([compile_c("namespaces", "namespaces.c")], "0 " * 4)


def test_a_profiled_program_is_guarded_and_profiled(compile_c, run_guarded, tmp_path):
    library = compile_c("libstubs.so", "own_names.c", *LIBRARY)
    program = compile_c("profiled", "reloader.c", "-pg", "-rdynamic")
    result = run_guarded([program, library, "work", 2, 1], cwd=tmp_path)
    assert (result.stdout, result.checks) == (f"{INVALID_HANDLE} ", ["double-destroy"])
    assert (tmp_path / "gmon.out").exists()


def test_a_plugin_gets_its_own_libgcc(compile_c, reloader, cannot_tell):
    source = "int only_in_a_newer_libgcc(void) { return 13; }"
    newer = compile_c("libgcc_s.so.1", source, *LIBRARY, "-Wl,-soname,libgcc_s.so.1")
    source = "int only_in_a_newer_libgcc(void); int work(void) { return only_in_a_newer_libgcc(); }"
    plugin = compile_c("libnewer.so", source, *LIBRARY, newer, f"-Wl,-rpath,{newer.parent}")
    cannot_tell([reloader, plugin, "work", 0, 1], "13 ")


@pytest.mark.fake_only  # the real driver's first calls load libraries
def test_no_call_waits_for_the_loader(cannot_tell, run_guarded):
    command = [sys.executable, HOSTS / "loader_lock.py"]
    cannot_tell([*command, 1], "0\n", timeout=30)
    mistaken = run_guarded([*command, 2], timeout=30)
    assert (mistaken.stdout, mistaken.checks) == (f"{INVALID_HANDLE}\n", ["double-destroy"])


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_the_library_says_that_it_must_be_preloaded(run_bare, build, mode):
    script = f"""if True:
        import ctypes, sys
        ctypes.CDLL(sys.argv[1], ctypes.{mode})
        print(ctypes.CDLL("libcuda.so.1").cuInit(0))
    """
    result = run_bare([sys.executable, "-c", script, build.library])
    assert (result.returncode, result.stdout) == (0, "0\n")
    [line] = result.stderr.splitlines()
    assert "must be preloaded" in line
