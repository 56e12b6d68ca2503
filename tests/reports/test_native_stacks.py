import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent / "hosts" / "native.cpp"


def line_of(mark):
    lines = SOURCE.read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"line: {mark}"))


def functions(stack):
    return [frame["function"] for frame in stack["frames"]]


@pytest.mark.parametrize("flags", [[], ["-no-pie"]], ids=["pie", "fixed-address"])
def test_stacks_have_names_lines_and_offsets(run_guarded, compile_native, flags):
    program = compile_native("laid-out", *flags)
    result = run_guarded([program, "twice"])
    assert result.stdout == "errno kept, dlerror kept\n"
    [finding] = result.findings
    place, *_, created = finding["stacks"]
    assert [(frame["function"], frame["line"]) for frame in place["frames"]] == [
        ("app::Pool::drop(int) const", line_of("drop")),
        ("main", line_of("twice")),
    ]
    assert functions(created) == ["app::Pool::fill()", "app::dead_pool()", "main"]
    frame = created["frames"][0]
    assert (frame["file"], frame["module"]) == (str(SOURCE), str(program))
    by_binutils = subprocess.check_output(["addr2line", "-e", program, hex(frame["offset"])])
    assert by_binutils.decode().split()[0] == f"{SOURCE}:{line_of('fill')}"


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_callers_that_share_a_frame_keep_their_own_histories(run_guarded, compile_native, flag):
    findings = run_guarded([compile_native(f"callers{flag}", flag), "callers"]).findings
    callers = [functions(finding["stacks"][-1])[1] for finding in findings]
    assert callers == [f"void app::fill_from<{caller}>(app::Pool&)" for caller in range(3)]


def test_a_stripped_program_has_modules_and_offsets(run_guarded, compile_native):
    program = compile_native("stripped", "-s")
    [finding] = run_guarded([program, "twice"]).findings
    frames = finding["stacks"][0]["frames"]
    assert [(frame["function"], frame["module"]) for frame in frames] == [("", str(program))] * 2
    assert all(frame["offset"] > 0 for frame in frames)


@pytest.mark.parametrize("depth", [0, 2])
def test_num_callers_limits_the_history_but_not_the_place(run_guarded, native, depth):
    [finding] = run_guarded([native, "twice"], {"CUGUARD_NUM_CALLERS": depth}).findings
    assert functions(finding["stacks"][0])[-1] == "main"
    assert len(finding["stacks"][-1]["frames"]) == depth


def test_closed_libraries_keep_their_own_names(run_guarded, native, compile_native):
    first = compile_native("libfirst.so", "-shared", "-fPIC")
    other = compile_native("libother.so", "-shared", "-fPIC", "-DPLUGIN_FUNCTION=other_plugin")
    result = run_guarded([native, "plugins", "./libfirst.so", other], cwd=first.parent)
    makers = [finding["stacks"][-1]["frames"][0] for finding in result.findings[1:]]
    assert [(frame["function"], frame["module"]) for frame in makers] == [
        ("first_plugin", str(first)),
        ("other_plugin", str(other)),
    ]
    if len(set(result.stdout.split())) != 1:
        pytest.skip("the loader did not reuse the address")


def test_a_library_rebuilt_since_it_was_loaded_lends_no_names(
    run_guarded, script, compile_native, native
):
    library = compile_native("librebuilt.so", "-shared", "-fPIC")
    rebuilt = compile_native("librebuilt.new", "-shared", "-fPIC", "-DPLUGIN_FUNCTION=other_plugin")
    command = script("""
        library = ctypes.CDLL(sys.argv[1])
        library.use.restype = ctypes.c_void_p
        create()
        stream = ctypes.c_void_p(library.use())
        os.replace(sys.argv[2], sys.argv[1])
        destroy(stream)
        destroy(stream)
    """)
    [finding] = run_guarded([*command, library, rebuilt]).findings
    frame = finding["stacks"][-1]["frames"][0]
    assert (frame["function"], frame["module"]) == ("", str(library))


def test_a_cancelled_thread_finishes_its_report(run_guarded, native):
    result = run_guarded([native, "cancelled"], timeout=10)
    assert (result.returncode, result.stdout) == (0, "cancelled\n")
    assert result.checks == ["double-destroy"] * 2
