import json
import re
import shutil
from pathlib import Path

import pytest

AWKWARD = [
    "",
    "a b",
    'say "hi"',
    "back\\",
    'both\\" ',
    "é 漢字 😀",
    "*",
    "%PATH%",
    "a&b",
    "--",
    "\t",
]
ENDINGS = ["return", "_exit", "ExitProcess", "TerminateProcess"]


def printed_words(result):
    return [bytes.fromhex(line).decode() for line in result.stdout.splitlines()]


def test_arguments_arrive_intact(cuguard, probe):
    assert printed_words(cuguard("run", "--", probe, "print", *AWKWARD)) == AWKWARD


def test_streams_pass_through(cuguard, probe):
    result = cuguard("run", probe, "cat", input="one\ntwo\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "one\ntwo\n", "")


@pytest.mark.parametrize("folder", ["with space", "é 漢字"])
def test_awkward_folders(wine, windows_build, probe, tmp_path, folder):
    home = tmp_path / folder
    home.mkdir()
    for file in (windows_build / "cuguard.exe", windows_build / "cuguard.dll"):
        shutil.copy(file, home)
    shutil.copy(probe, home / "prøbe 3.1.exe")
    result = wine(home / "cuguard.exe", "run", "--log-file=ü.log", "prøbe 3.1", "mistake", cwd=home)
    assert result.returncode == 0
    assert "double-destroy" in (home / "ü.log").read_text()


def test_report_names_the_function_after_standard_error_is_closed(cuguard, probe):
    result = cuguard("run", probe, "close-stderr", "mistake")
    assert re.search(r"error double-destroy.*destroy_twice.*1 error", result.stderr, re.DOTALL)
    assert "CRTStartup" not in result.stderr


def test_report_expands_wildcards(cuguard, probe, tmp_path):
    for name in ("é.1.json", "é.2.json"):
        cuguard("run", "--format=json", f"--log-file={name}", probe, "mistake", cwd=tmp_path)
    result = cuguard("report", "é.*.json", "--write-suppressions=ü.txt", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "2 processes" in result.stdout
    assert "double-destroy" in (tmp_path / "ü.txt").read_text()


def test_report_names_a_wildcard_that_matches_only_folders(cuguard, tmp_path):
    (tmp_path / "logs").mkdir()
    result = cuguard("report", "log*", cwd=tmp_path)
    assert result.returncode != 0
    assert "log*" in result.stderr


def test_missing_program(cuguard):
    result = cuguard("run", "no-such-program")
    assert result.returncode == 127
    assert "cannot run 'no-such-program'" in result.stderr


@pytest.mark.parametrize("ending", ENDINGS)
def test_status_and_summary(guarded, probe, ending):
    flags = ["--error-exitcode=9"]
    for words, status in [
        (("mistake", ending, 0), 9),
        (("mistake", ending, 7), 7),
        ((ending, 0), 0),
    ]:
        result = guarded(probe, *words, flags=flags)
        assert (result.returncode, len(result.summaries)) == (status, words.count("mistake"))


@pytest.mark.parametrize("ending", ENDINGS)
def test_library_sets_the_status_itself(guarded, probe, ending):
    start = [probe, "set", "cuguard_error_exitcode=9", "child", probe, "mistake", ending]
    assert guarded(*start, 0).stdout == "child gave 9\n"
    # Wine's own status has only eight bits.
    assert guarded(*start, 0x100).stdout == "child gave 256\n"


def test_wide_status_passes_through_the_command(wine, windows_build, probe):
    result = wine(probe, "child", windows_build / "cuguard.exe", "run", probe, "return", 0xC0000005)
    assert result.stdout == f"child gave {0xC0000005 - 2**32}\n"


def test_finding_in_a_descendant_fails_its_ancestor(guarded, probe):
    start = [probe, "set", "CUGUARD_ERROR_EXITCODE=9", "child", probe, "ignored-child", probe]
    assert guarded(*start, "mistake").stdout == "child gave 9\nchild gave 9\n"
    assert guarded(*start).returncode == 0


def test_leaks_are_reported_only_after_a_tidy_exit(guarded, probe):
    assert "leak" in guarded(probe, "leak", flags=["--leak-check"]).checks
    assert guarded(probe, "leak", "_exit", 0, flags=["--leak-check"]).checks == []


@pytest.mark.parametrize("word", ["mistake", "leak"])
def test_source_lines_come_from_dbghelp(guarded, probe, word):
    findings = guarded(probe, word, flags=["--leak-check"]).findings
    (finding,) = (finding for finding in findings if "stream" in finding["message"])
    frame = finding["stacks"][-1]["frames"][0]
    assert "make_stream" in frame["function"]
    assert frame["file"].endswith("probe.cpp")
    source = Path(__file__).with_name("probe.cpp").read_text().splitlines()
    assert "cuStreamCreate" in source[frame["line"] - 1]


def test_nested_commands_load_one_library(guarded, windows_build, probe, tmp_path):
    for name in ("cuguard.exe", "cuguard.dll"):
        shutil.copy(windows_build / name, tmp_path)
    flags = ["--print-level=note", "--require-cuda"]
    result = guarded(tmp_path / "cuguard.exe", "run", probe, "mistake", flags=flags)
    assert (result.returncode, result.checks, len(result.summaries)) == (0, ["double-destroy"], 1)


def test_program_whose_imports_cannot_be_extended(guarded, probe, tmp_path):
    image = bytearray(probe.read_bytes())
    import_address_table = int.from_bytes(image[0x3C:0x40], "little") + 136 + 12 * 8
    image[import_address_table : import_address_table + 8] = bytes(8)
    (tmp_path / "odd.exe").write_bytes(image)
    result = guarded(tmp_path / "odd.exe", "mistake")
    assert (result.returncode, result.checks) == (0, ["double-destroy"])


def test_doctor(cuguard):
    result = cuguard("doctor", "--format=json")
    assert result.returncode == 0
    assert json.dumps(json.loads(result.stdout)).count('"intercepted"') == 4


def test_self_test(cuguard):
    result = cuguard("doctor", "--self-test", timeout=180)
    assert result.returncode == 0, result.stdout
    assert re.search(r"^ok +windows/child/plain$", result.stdout, re.MULTILINE)
