"""PyTorch, CuPy, JAX, Numba and cuda.core, healthy and not."""

import json
import signal

import pytest

pytestmark = pytest.mark.real_only

SYNC_MODE = "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE"
CAPTURE_CALLS = ["cuStreamBeginCapture", "cuGraphInstantiate", "cuGraphLaunch"]


@pytest.mark.parametrize(
    ("name", "expected_calls"),
    [
        ("torch_job", ["cuLaunchKernel", "cuEventRecord", "cuStreamWaitEvent", *CAPTURE_CALLS]),
        ("cupy_job", ["cuLaunchKernel", "cuLaunchHostFunc", *CAPTURE_CALLS]),
        ("jax_job", ["cuStreamCreate", "cuEventRecord"]),
        ("numba_job", ["cuLaunchKernel", "cuStreamCreate", "cuEventRecord"]),
        ("core_job", ["cuLaunchKernel", "cuStreamDestroy", *CAPTURE_CALLS]),
    ],
)
def test_healthy_job_is_seen_and_unchanged(
    run_bare, run_guarded, side_by_side, job, name, expected_calls
):
    command = job(name)
    bare, guarded = side_by_side(
        lambda: run_bare(command, timeout=120),
        lambda: run_guarded(command, {"CUGUARD_PRINT_LEVEL": "note"}, timeout=120),
    )
    assert bare.returncode == 0 and bare.stdout, bare.stderr
    assert (guarded.returncode, guarded.stdout) == (0, bare.stdout), guarded.stderr
    # cuda.core leaves its graph's Python destructor to the driver's thread, which may find the
    # interpreter gone. That is a note, and is not printed by default.
    assert set(guarded.checks) <= ({"teardown-after-shutdown"} if name == "core_job" else set())
    assert guarded.troubles == []
    seen = " ".join(call for record in guarded.summaries for call in record["summary"]["calls"])
    assert [call for call in expected_calls if call not in seen] == []


@pytest.mark.parametrize("name", ["torch_drops_graph", "cupy_drops_graph"])
def test_graph_dropped_during_a_capture(run_bare, run_guarded, side_by_side, job, name):
    faulty, correct = job(name, "during"), job(name, "before")
    bare, guarded, twin = side_by_side(
        lambda: run_bare(faulty), lambda: run_guarded(faulty), lambda: run_guarded(correct)
    )
    assert bare.returncode != 0 and "invalidated" in bare.stderr.lower()
    assert (guarded.returncode, guarded.stdout) == (0, "24\n"), guarded.stderr
    assert guarded.checks == ["destroy-during-capture"]
    assert f"{name}.py" in json.dumps(guarded.findings[0]["stacks"])
    assert (twin.returncode, twin.stdout, twin.findings) == (0, "24\n", [])


@pytest.fixture
def run_managed_suite(run_guarded, job):
    command = job("cupy_managed_suite", "--noconftest", "-pno:cacheprovider", through=["-mpytest"])
    settings = {"CUGUARD_EMULATE_LIMITED_MANAGED": 1, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    return lambda more: run_guarded(command, settings | more)


def test_managed_crash_names_the_test_that_armed_it(run_managed_suite):
    result = run_managed_suite({})
    assert (result.returncode, result.checks) == (-signal.SIGSEGV, ["managed-access-while-busy"])
    for name in ("test_drops_its_stream", "test_reads_the_result", "increment"):
        assert name in json.dumps(result.findings[0])


@pytest.mark.parametrize(
    ("settings", "checks"),
    [
        ({SYNC_MODE: 3}, []),
        ({SYNC_MODE: 4}, ["stream-destroy-unsynchronized"]),
        ({"CUGUARD_MANAGED_FAULT": "heal"}, ["managed-access-while-busy"]),
    ],
    ids=["mode-3", "mode-4", "heal"],
)
def test_managed_crash_is_prevented(run_managed_suite, settings, checks):
    result = run_managed_suite(settings)
    assert (result.returncode, result.checks) == (0, checks), result.stdout + result.stderr
    assert "2 passed" in result.stdout


def test_each_rank_has_a_log_and_the_report_merges_them(run_bare, build, job, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = job("torch_ranks", through=[*torchrun, "--nproc-per-node=2"])
    flags = ["--format", "json", "--log-file", "rank-%q{RANK}.jsonl", "--error-exitcode", "9"]
    result = run_bare([build.cli, "run", *flags, "--", *command], timeout=120, cwd=tmp_path)
    assert (result.stdout, result.returncode) == ("total 6.0\n" * 2, 9), result.stderr

    logs = [tmp_path / f"rank-{rank}.jsonl" for rank in range(2)]
    records = [json.loads(log.read_text().splitlines()[0]) for log in logs]
    assert [record["check"] for record in records] == ["destroy-during-capture"] * 2
    assert records[0]["pid"] != records[1]["pid"]

    report = run_bare([build.cli, "report", *logs]).stdout
    assert report.count("warning destroy-during-capture:") == 1, report
    assert "2 processes" in report and "torch_ranks.py" in report


def test_runs_beside_a_cupti_profiler(run_bare, build, job):
    result = run_bare([build.cli, "run", "--require-cuda", "--", *job("torch_profiled")])
    assert (result.returncode, result.stdout) == (0, "kernels 10 sum 80.0\n"), result.stderr
    assert "cuguard" not in result.stderr.replace(str(build.root), "")
