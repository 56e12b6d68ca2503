"""Seeded random programs, legal and with a planted mistake. To repeat one:

LD_LIBRARY_PATH=build/fake-driver build/tests/stress-programs --first SEED --count 1
"""

import re

import pytest

SYNC_MODE = "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE"
HOUR = 3600
MISTAKES = {
    "stream-twice": "double-destroy",
    "event-twice": "double-destroy",
    "graph-twice": "double-destroy",
    "exec-twice": "double-destroy",
    "memory-twice": "double-destroy",
    "pinned-twice": "double-destroy",
    "physical-twice": "double-destroy",
    "module-twice": "double-destroy",
    "library-twice": "double-destroy",
    "pool-twice": "double-destroy",
    "array-twice": "double-destroy",
    "dead-function": "use-after-destroy",
    "dead-pool": "use-after-destroy",
    "dead-array": "use-after-destroy",
    "replay-copy": "graph-uses-freed",
    "replay-set": "graph-uses-freed",
    "replay-kernel": "graph-uses-freed",
    "replay-code": "graph-uses-freed",
    "replay-event": "graph-uses-freed",
    "dead-stream": "use-after-destroy",
    "dead-event": "use-after-destroy",
    "dead-exec": "use-after-destroy",
    "dead-node": "use-after-destroy",
    "release-too-many": "user-object-over-release",
    "release-moved": "user-object-over-release",
    "unjoined-fork": "capture-unjoined",
    "query-in-capture": "capture-invalidated",
    "destroy-origin": "capture-abandoned",
    "collect-in-capture": "destroy-during-capture",
    "call-in-callback": "callback-calls-cuda",
}
# Scenarios make these calls.
NOT_AT_RANDOM = {
    "cuGetProcAddress",  # is not counted
    "cuDevicePrimaryCtxReset",  # would end the other threads' programs
    "cuIpcOpenEventHandle",  # needs a second process
    # These need a graphics API or a second process, or end the context.
    *("cuEventCreateFromEGLSync", "cuGLCtxCreate", "cuVDPAUCtxCreate", "cuCtxDetach"),
    *(f"cuD3D{version}CtxCreate{form}" for version in (9, 10, 11) for form in ("", "OnDevice")),
    *("cuCheckpointProcessCheckpoint", "cuCheckpointProcessRestore"),
    # These need managed memory, which is never allocated on a GPU.
    *("cuMemAllocManaged", "cuMemAdvise", "cuMemPrefetchAsync", "cuStreamAttachMemAsync"),
}


def by_seed(result):
    assert (result.returncode, result.stderr) == (0, "")
    return dict(line.split(maxsplit=1) for line in result.stdout.splitlines())


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({}, 0.2),
        ({"CUGUARD_LEAK_CHECK": 1}, 1),
        ({"CUGUARD_NUM_CALLERS": 0, "CUGUARD_ON_FINDING": "abort"}, 0.2),
        ({SYNC_MODE: 3, "CUGUARD_EMULATE_LIMITED_MANAGED": 1}, 0.2),
        ({"CUGUARD_MEMORY_CHECK": "full"}, 0.2),
    ],
    ids=["default", "leak-check", "no-stacks", "synchronizing", "full-memory-check"],
)
def test_legal_programs_cannot_tell(run_bare, run_guarded, programs, size, driver, settings, share):
    count = int(share * (size(1500, 100_000) if driver == "fake" else size(150, 5000)))
    bare = by_seed(run_bare(programs(count=count), timeout=size(60, HOUR)))
    guarded = run_guarded(programs(count=count), settings, timeout=size(60, HOUR))
    assert guarded.records == []
    assert by_seed(guarded) == bare
    assert len(bare) == count


@pytest.mark.parametrize(
    "settings",
    [
        {SYNC_MODE: 1},
        {SYNC_MODE: 4, "CUGUARD_EMULATE_LIMITED_MANAGED": 1, "CUGUARD_MANAGED_FAULT": "heal"},
    ],
    ids=["mode-1", "mode-4-healing"],
)
def test_warnings_change_no_result(run_bare, run_guarded, programs, size, settings):
    command = programs(count=size(200, 10_000))
    guarded = run_guarded(command, settings, timeout=size(60, HOUR))
    assert by_seed(guarded) == by_seed(run_bare(command, timeout=size(60, HOUR)))
    assert set(guarded.checks) == {"stream-destroy-unsynchronized"}


@pytest.mark.fake_only
def test_programs_call_every_hook_that_the_fake_has_for_cuda_13_0(run_guarded, build, programs):
    table = (build.root / "interpose/entry_points.def").read_text()
    fake = (build.root / "tests/fake_driver/entry_points.hpp").read_text()
    hooks = set(re.findall(r"^ENTRY\w*\((\w+)", table, re.MULTILINE))
    rows = re.findall(r"(cu[A-Z][^_,]*)\w*,(?: cu\w+,)? (\d+),", fake)
    implemented = {name for name, since in rows if int(since) <= 13000}
    result = run_guarded(programs(count=1000), {"CUGUARD_PRINT_LEVEL": "note"})
    called = set(result.summaries[0]["summary"]["calls"])
    assert (hooks & implemented) - called == NOT_AT_RANDOM


@pytest.mark.real_only
def test_fake_driver_agrees_with_the_gpu(run_bare, build, programs, size):
    command = programs(count=size(150, 5000))
    fake = run_bare(command, {"LD_LIBRARY_PATH": build.fake_driver_dir}, timeout=size(60, HOUR))
    assert by_seed(fake) == by_seed(run_bare(command, timeout=size(60, HOUR)))


@pytest.mark.parametrize(
    "mistake",
    # On a GPU, a launch of an unloaded function can crash the driver, as the heap decides.
    [
        pytest.param(name, marks=[pytest.mark.fake_only] if name == "dead-function" else [])
        for name in MISTAKES
    ],
)
def test_planted_mistake_is_reported_and_survived(run_guarded, programs, size, mistake):
    count = size(20, 1000)
    command = programs(mistake=mistake, first=list(MISTAKES).index(mistake) * count, count=count)
    result = run_guarded(command, timeout=size(60, HOUR))
    assert len(by_seed(result)) == count
    assert set(result.checks) == {MISTAKES[mistake]}
    summary = result.summaries[0]["summary"]
    assert summary["errors"] + summary["warnings"] == count


def test_needless_holds_make_room_for_named_memory(run_guarded, programs):
    """These programs free more than the budget in stream order, each in a stream of its own."""
    command = programs(mistake="replay-set", first=0, count=60, threads=1)
    result = run_guarded(command, {"CUGUARD_MEMORY_CHECK": "full"})
    assert (len(by_seed(result)), result.summaries[0]["summary"]["errors"]) == (60, 60)
