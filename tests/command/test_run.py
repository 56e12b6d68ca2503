import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

EMPTY_MAIN = "int main(void) { return 0; }"
# The command replaces itself with the program, unless it has a status to work out.
both_ways = pytest.mark.parametrize("way", [[], ["--error-exitcode", "9"]], ids=["exec", "watch"])


def environment_of(result):
    return dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)


@both_ways
def test_arguments_streams_and_status_pass_unchanged(cuguard, way):
    words = ["", "a b", "--", "--help", "[x,y]", "++", "é\n", "--sync-mode", "'$HOME'"]
    script = 'printf "%s|" "$@"; cat; echo oops >&2; exit 7'
    result = cuguard("run", *way, "--", "sh", "-c", script, "sh", *words, input="typed")
    expected = "".join(word + "|" for word in words) + "typed"
    assert (result.returncode, result.stdout, result.stderr) == (7, expected, "oops\n")


def test_the_dashes_are_optional(cuguard):
    result = cuguard("run", "--sync-mode", "1", "--leak-check", "printf", "%s|", "--", "--format")
    assert result.stdout == "--|--format|"


@pytest.mark.parametrize(
    ("flags", "variable", "value"),
    [
        (["--sync-mode", "4"], "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE", "4"),
        (["--sync-mode=1", "--sync-mode=3"], "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE", "3"),
        (["--format", " JSON\r"], "CUGUARD_FORMAT", "json"),
        (["--emulate-limited-managed"], "CUGUARD_EMULATE_LIMITED_MANAGED", "1"),
        (["--leak-check", "no"], "CUGUARD_LEAK_CHECK", "0"),
        (["--leak-check=0"], "CUGUARD_LEAK_CHECK", "0"),
        ([], "CUGUARD_LEAK_CHECK", "1"),
    ],
)
def test_a_flag_outranks_its_variable(cuguard, flags, variable, value):
    result = cuguard("run", *flags, "--", "env", "-0", env={"CUGUARD_LEAK_CHECK": "1"})
    assert environment_of(result)[variable] == value


@pytest.mark.parametrize(
    ("words", "status", "named"),
    [
        (["--sync-mode", "7", "--", "true"], 2, "0, 1, 2, 3 or 4"),
        (["--sync-mode", "--", "true"], 2, "--sync-mode needs a value"),
        (["--log-file", "--format", "json", "true"], 2, "--log-file needs a value"),
        (["--log-file", "%z", "true"], 2, "%p"),
        (["--snyc-mode", "1", "--", "true"], 2, "--snyc-mode"),
        (["--"], 2, "name a program"),
        (["--", "no\x1b[2J\nsuch"], 127, "No such file"),
        (["--require-cuda", "--", "./no-such"], 127, "./no-such"),
        (["--", "/"], 126, "Permission denied"),
    ],
)
def test_a_mistake_gets_one_line(cuguard, words, status, named):
    result = cuguard("run", *words)
    assert (result.returncode, result.stdout) == (status, "")
    assert named in result.stderr
    assert result.stderr.removesuffix("\n").isprintable()


def test_a_bad_variable_does_not_stop_the_program(cuguard, host):
    result = cuguard("run", "--", *host(0), env={"CUGUARD_ERROR_EXITCODE": "nine"})
    assert (result.returncode, result.stdout) == (0, "survived\n")
    assert result.stderr.count("CUGUARD_ERROR_EXITCODE") == 1


def test_other_preloads_are_kept_and_ours_comes_once(cuguard, build):
    preload = f"libm.so.6 {build.library}:libdl.so.2"
    result = cuguard("run", "--", "env", "-0", env={"LD_PRELOAD": preload})
    assert environment_of(result)["LD_PRELOAD"] == f"{build.library}:libm.so.6:libdl.so.2"


@pytest.mark.parametrize("prefix", ["plain", "with space", "with:colon", "$LIB"])
def test_it_works_wherever_it_is_installed(install_in, run_bare, host, tmp_path, prefix):
    (tmp_path / "link").symlink_to(install_in(prefix))
    result = run_bare([tmp_path / "link", "run", *host(1)], env={"TMPDIR": tmp_path})
    assert (result.returncode, result.stdout) == (0, "survived\n")
    assert "double-destroy" in result.stderr


def test_the_library_is_not_linked_from_a_folder_open_to_others(install_in, run_bare, tmp_path):
    folder = tmp_path / f"cuguard-{os.geteuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    result = run_bare([install_in("a b"), "run", "true"], env={"TMPDIR": tmp_path})
    assert result.returncode == 125
    assert "not a private folder" in result.stderr


def test_a_missing_library_is_named(install_in, run_bare):
    result = run_bare([install_in("prefix", library=None), "run", "true"])
    assert result.returncode == 125
    assert "cannot find libcuguard.so" in result.stderr


@pytest.mark.parametrize(("mistakes", "own", "status"), [(0, 0, 0), (1, 0, 9), (1, 3, 3)])
def test_error_exitcode_covers_the_tree(cuguard, host, mistakes, own, status):
    script = f'{shlex.join(host(mistakes))}; echo "child $?"; exit {own}'
    result = cuguard("run", "sh", "-c", script, env={"CUGUARD_ERROR_EXITCODE": "9"})
    assert (result.returncode, result.stdout) == (status, "survived\nchild 0\n")


def test_an_inner_run_hides_nothing_from_the_outer(cuguard, build, host, tmp_path):
    inner = [build.cli, "run", "--require-cuda", *host(1)]
    flags = ["--require-cuda", "--error-exitcode", "9"]
    result = cuguard("run", *flags, *inner, env={"TMPDIR": tmp_path})
    assert result.returncode == 9
    assert result.stderr.count("error double-destroy") == 1
    assert not list(tmp_path.iterdir())


def test_require_cuda(cuguard, host):
    assert cuguard("run", "--require-cuda", "sh", "-c", shlex.join(host(0))).returncode == 0
    assert cuguard("run", "--require-cuda", "false").returncode == 1
    result = cuguard("run", "--require-cuda", "true")
    assert result.returncode == 125
    assert "no CUDA call was seen" in result.stderr


def test_relative_paths_survive_a_change_of_folder(build, run_bare, host, tmp_path):
    folder = tmp_path / "100%p"
    (folder / "elsewhere").mkdir(parents=True)
    (folder / "known").write_text("double-destroy:destroy_again\n")
    flags = ["--format", "json", "--log-file", "%q{RANK}.json", "--print-level", "note"]
    script = f"cd elsewhere; RANK=3 {shlex.join(host(1))}"
    run_bare([build.cli, "run", *flags, "--suppressions", "known", "sh", "-c", script], cwd=folder)
    assert json.loads((folder / "3.json").read_text())["summary"]["suppressed"] == 1


def test_a_variable_may_hold_the_logs_folder(cuguard):
    result = cuguard("run", "--log-file", "%q{LOGS}/%p", "env", "-0", env={"LOGS": "/var/log"})
    assert environment_of(result)["CUGUARD_LOG_FILE"] == "%q{LOGS}/%p"


@pytest.mark.parametrize("folder", ["out/100%p", "./out", "out/.."])
def test_a_variable_may_hold_a_relative_folder(cuguard, host, tmp_path, folder):
    (tmp_path / "out/100%p").mkdir(parents=True)
    script = f"cd /; {shlex.join(host(1))}"
    cuguard("run", "--log-file", "%q{LOGS}/log", "sh", "-c", script, env={"LOGS": folder})
    assert "double-destroy" in (tmp_path / folder / "log").read_text()


def test_it_works_in_front_of_address_sanitizer(cuguard, compile_c):
    source = "#include <stdlib.h>\nint main(void) { char* p = malloc(1); free(p); return *p; }"
    program = compile_c("sanitized", source, "-fsanitize=address")
    result = cuguard("run", program, env={"ASAN_OPTIONS": "exitcode=42:symbolize=0"})
    assert result.returncode == 42
    assert "heap-use-after-free" in result.stderr


def test_a_static_program_is_named_and_still_runs(cuguard, compile_c, tmp_path):
    program = compile_c("static", EMPTY_MAIN, "-static")
    script = tmp_path / "script"
    script.write_text(f"#! {program} -x\n")
    script.chmod(0o755)
    for name in ("static", "script"):
        result = cuguard("run", name, env={"PATH": tmp_path})
        assert result.returncode == 0
        assert "statically linked" in result.stderr


@both_ways
def test_a_musl_program_is_named_and_not_preloaded(cuguard, compile_c, build, tmp_path, way):
    """The loader is glibc's under the name of musl's, so that the test needs no musl."""
    maps = Path("/proc/self/maps").read_text().split()
    loader = tmp_path / "ld-musl-x86_64.so.1"
    loader.symlink_to(next(word for word in maps if Path(word).name.startswith("ld-")))
    source = """
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) { return puts(getenv("LD_PRELOAD")) < 0; }
    """
    program = compile_c("musl", source, f"-Wl,--dynamic-linker={loader}")
    result = cuguard("run", *way, program, env={"LD_PRELOAD": f"{build.library}:libm.so.6"})
    assert (result.returncode, result.stdout) == (0, "libm.so.6\n")
    assert "runs unguarded: it is built for musl" in result.stderr


def test_a_setgid_program_is_named(cuguard, tmp_path):
    groups = [group for group in os.getgroups() if group != os.getgid()]
    if (os.geteuid() != 0 and not groups) or os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("cannot make a setgid program here")
    program = shutil.copy(shutil.which("true"), tmp_path)
    os.chown(program, -1, groups[0] if groups else 65534)
    assert cuguard("run", program).stderr == ""
    os.chmod(program, 0o2755)
    assert "it is setgid" in cuguard("run", program).stderr


def test_the_table_of_settings_in_the_docs_is_current(cuguard, build):
    page = (build.root / "docs/settings.md").read_text()
    table = "".join(line for line in page.splitlines(keepends=True) if line.startswith("|"))
    assert table == cuguard("settings-table").stdout, "paste in `cuguard settings-table`"


def test_a_mistyped_switch_value_is_not_run_as_the_program(cuguard):
    assert cuguard("run", "--leak-check", "full", "--", "true").returncode == 0
    result = cuguard("run", "--leak-check", "ful", "--", "true")
    assert result.returncode == 2 and "--leak-check" in result.stderr


def test_a_signal_to_the_parent_does_not_come_back(cuguard):
    script = "kill -USR1 $PPID; sleep 0.3; echo alive"
    assert cuguard("run", "--error-exitcode", "9", "--", "sh", "-c", script).stdout == "alive\n"


@pytest.mark.parametrize(("before", "after", "status"), [(0, 0, 0), (1, 0, 9), (0, 1, 9)])
def test_a_job_may_clear_its_temporary_folder(cuguard, host, tmp_path, before, after, status):
    script = f'{shlex.join(host(before))}; rm -rf "$TMPDIR"/*; {shlex.join(host(after))}'
    result = cuguard("run", "--error-exitcode", "9", "sh", "-c", script, env={"TMPDIR": tmp_path})
    assert result.returncode == status


@pytest.mark.parametrize("sweep", ['rm -r "$TMPDIR"', 'find "$TMPDIR" -type f -delete'])
def test_removing_the_marks_cannot_pass_a_run(cuguard, host, tmp_path, sweep):
    (tmp_path / "scratch").mkdir()
    job = ["sh", "-c", f"{shlex.join(host(1))}; {sweep}"]
    result = cuguard("run", "--error-exitcode", "9", *job, env={"TMPDIR": tmp_path / "scratch"})
    assert result.returncode == 125
    assert "cannot tell what was found" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_process_of_another_user_can_leave_its_mark(cuguard):
    script = 'setpriv --reuid 65534 touch "$CUGUARD_RUN_STATE/finding" 2>/dev/null; true'
    assert cuguard("run", "--error-exitcode", "9", "--", "sh", "-c", script).returncode == 9
