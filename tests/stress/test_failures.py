"""When cuguard's own driver calls or allocations fail, a legal program still runs as it would."""

import itertools
import re
import signal

import pytest

pytestmark = pytest.mark.fake_only

# These settings make cuguard call the driver most.
SYNCHRONIZING = {"CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE": 3, "CUGUARD_EMULATE_LIMITED_MANAGED": 1}
either_setting = pytest.mark.parametrize("settings", [{}, SYNCHRONIZING], ids=["default", "mode-3"])


def harm(result, expected_output, may_stop=False):
    """What is wrong with a run, if anything. A warning that a wait could not be made is fair."""
    errors = [finding["message"] for finding in result.findings if finding["severity"] == "error"]
    if (result.returncode, result.stdout, errors) != (0, expected_output, []):
        return f"status {result.returncode} {errors} {result.stderr[:200]}"
    return "checking stopped" if says_it_stopped(result) and not may_stop else None


def says_it_stopped(result):
    """With no memory to name the log, standard error stands in for it."""
    in_log = any(trouble.get("stopped") for trouble in result.troubles)
    return in_log or "checking has stopped" in result.stderr


def own_calls_in(folder):
    text = "".join(path.read_text() for path in folder.rglob("*.[ch]pp"))
    return set(re.findall(r"DRIVER\w*\((cu[A-Za-z0-9]+)", text))


def test_each_driver_function_fails_in_turn(run_bare, run_guarded, build, programs, size):
    """The program repeats its own failed calls, and accepts the error from no other function."""
    options = {"count": size(6, 100), "threads": 1}
    expected = run_bare(programs(**options)).stdout
    counted = run_guarded(programs(**options), {"CUGUARD_PRINT_LEVEL": "note"})
    names = own_calls_in(build.root / "runtime") | set(counted.summaries[0]["summary"]["calls"])

    def every_other_call(name, first):
        calls = range(first, size(200, 2000), 2)
        return {"FAKE_CUDA_FAIL": ",".join(f"{name}:{nth}:999" for nth in calls)}

    unprepared = run_bare(programs(**options), every_other_call("cuStreamDestroy", 1))
    assert unprepared.returncode == 1
    harmed = []
    for name in sorted(names):
        for first, settings in itertools.product((1, 2), [SYNCHRONIZING, *size([], [{}])]):
            command = programs(failing=name, **options)
            result = run_guarded(command, settings | every_other_call(name, first))
            if found := harm(result, expected):
                harmed.append(f"{name}, every other call from {first}, {settings}: {found}")
    assert {"cuStreamDestroy", "cuFuncGetParamInfo", "cuMemMap"} <= names
    assert not harmed, "\n".join(harmed)


@either_setting
@pytest.mark.parametrize("lasting", [False, True], ids=["once", "from-then-on"])
def test_each_allocation_fails_in_turn(
    run_bare, run_guarded, build, programs, size, settings, lasting
):
    command = programs(count=size(3, 10), threads=1)
    expected = run_bare(command).stdout
    preload = {"LD_PRELOAD": f"{build.tests / 'libstress-failing-allocator.so'}:{build.library}"}
    total = int(run_guarded(command, settings | preload).stderr.removeprefix("allocations "))
    assert total > 0
    harmed = []
    # The first allocations set cuguard up, so the quick form takes all of those.
    for nth in sorted({*range(1, 30), *range(1, total + 1, size(total // 50 + 1, 1))}):
        failing = {"FAIL_ALLOCATIONS_FROM": nth, "FAIL_ALLOCATIONS_TO": 10**9 if lasting else nth}
        result = run_guarded(command, settings | preload | failing, timeout=10)
        if found := harm(result, expected, may_stop=True):
            harmed.append(f"allocation {nth}: {found}")
    assert not harmed, "\n".join(harmed)


@pytest.mark.parametrize("lasting", [False, True], ids=["once", "from-then-on"])
def test_without_memory_a_mistake_is_found_or_the_stop_is_announced(
    run_guarded, build, size, lasting
):
    """Either way the run fails, unless the unchecked mistake crashes it first."""
    preload = {"LD_PRELOAD": f"{build.tests / 'libstress-failing-allocator.so'}:{build.library}"}
    command = [build.tests / "cuguard-demo", "dead-stream"]
    total = int(run_guarded(command, preload).stderr.removeprefix("allocations "))
    stops = 0
    for nth in sorted({*range(1, 30), *range(1, total + 1, size(total // 30 + 1, 1))}):
        failing = {"FAIL_ALLOCATIONS_FROM": nth, "FAIL_ALLOCATIONS_TO": 10**9 if lasting else nth}
        result = run_guarded(command, preload | failing | {"CUGUARD_ERROR_EXITCODE": 9})
        stops += says_it_stopped(result)
        assert says_it_stopped(result) or result.checks == ["use-after-destroy"], nth
        assert result.returncode in (9, -signal.SIGSEGV), nth
    assert stops > 0
