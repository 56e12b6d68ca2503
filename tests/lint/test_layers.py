import sys

import pytest

FROM_THE_TOP = ["interpose/elf", "runtime/dispatch", "runtime/checks/capture", "runtime/state"]
FROM_THE_TOP += ["runtime/report", "runtime/driver", "runtime/stacks", "runtime/python"]
FROM_THE_TOP += ["runtime/base/os", "policy"]


@pytest.fixture
def blamed(run_bare, build, tmp_path):
    """blamed({path: text}) gives the places that the script objects to in such a checkout."""

    def check(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        result = run_bare([sys.executable, build.root / "scripts/check_layers.py", tmp_path])
        assert result.returncode == bool(result.stderr)
        return {line.split(": ")[0] for line in result.stderr.splitlines()}

    return check


def test_a_layer_may_include_itself_and_those_below_only(blamed):
    every_layer = "".join(f'#include "{folder}/a.hpp"\n' for folder in FROM_THE_TOP)
    assert blamed({f"{folder}/a.hpp": every_layer for folder in FROM_THE_TOP}) == {
        f"{folder}/a.hpp:{line + 1}"
        for depth, folder in enumerate(FROM_THE_TOP)
        for line in range(depth)
    }


@pytest.mark.parametrize(
    "line",
    [
        '#include "runtime/checks/leaks/a.hpp"',
        "  #  include <runtime/checks/leaks/a.hpp>",
        '#include "../leaks/a.hpp"',
        '#include "tests/a.hpp"',
    ],
)
def test_a_check_may_include_no_sibling_and_no_test(blamed, line):
    headers = {"runtime/checks/leaks/a.hpp": "", "tests/a.hpp": ""}
    assert blamed(headers | {"runtime/checks/capture/a.cpp": line}) == {
        "runtime/checks/capture/a.cpp:1"
    }


def test_libraries_and_comments_are_not_its_concern(blamed):
    text = '#include <vector>\n// #include "interpose/a.hpp"\n'
    assert (
        blamed({"policy/a.cpp": text, "interpose/a.hpp": "", "runtime/CMakeLists.txt": ""}) == set()
    )


def test_a_source_outside_the_layers_is_an_error(blamed):
    strays = {"runtime/a.cpp", "runtime/checks/a.hpp", "runtime/calls/a.cpp", "runtime/base2/a.def"}
    assert blamed(dict.fromkeys(strays, "")) == strays


def test_an_empty_checkout_does_not_pass(blamed, tmp_path):
    assert blamed({}) == {str(tmp_path)}
