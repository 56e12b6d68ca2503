"""Checking a target as one unit adds no finding and hides none."""

import json
import shutil
import sys

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("clang-tidy-19"), reason="run scripts/setup lint")

SAME_NAME = "namespace { int count = 0; }\n"


@pytest.mark.parametrize(
    ("last_source", "check"),
    [
        (SAME_NAME, None),
        ("int* pointer = 0;", "modernize-use-nullptr"),
        (SAME_NAME + "int* pointer = 0;", "modernize-use-nullptr"),
        ("namespace a { struct B; }\nusing a::B;", "misc-unused-using-decls"),
        ("int broken = undeclared;", "clang-diagnostic-error"),
    ],
)
def test_each_source_is_judged_as_if_alone(run_bare, build, tmp_path, last_source, check):
    (tmp_path / "runtime").mkdir()
    entries = []
    for name, text in [("first", SAME_NAME), ("second", ""), ("last", last_source)]:
        source = tmp_path / f"runtime/{name}.cpp"
        source.write_text(text)
        entries.append({"file": str(source), "command": f"c++ -o {name}.o -c {source}"})
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
    result = run_bare([sys.executable, build.root / "scripts/tidy.py", tmp_path])
    errors = [line for line in result.stderr.splitlines() if ": error: " in line]
    assert (result.returncode, len(errors)) == ((1, 1) if check else (0, 0)), result.stderr
    assert all("last.cpp" in error and check in error for error in errors)
