"""Device faults, forked children and late calls, through the CUDA runtime and PyTorch."""

import json
import signal

import pytest

pytestmark = pytest.mark.real_only

FULL = {"CUGUARD_MEMORY_CHECK": "full"}


@pytest.fixture(params=["static", "shared"])
def host(build, request):
    return build.tests / f"fault-host-{request.param}"


def stacks_of(finding, label):
    return json.dumps([stack for stack in finding["stacks"] if stack["label"].startswith(label)])


@pytest.mark.parametrize(
    ("case", "output"),
    [("stray-store", "cudaSuccess\n"), ("child", "cudaErrorInitializationError\n"), ("static", "")],
)
def test_correct_program_stays_silent(run_guarded, host, case, output):
    # The driver would print any call of cuguard's own that it had failed.
    result = run_guarded([host, case, "correct"], {"CUDA_LOG_FILE": "stderr"})
    assert (result.returncode, result.stdout, result.findings) == (0, output, [])
    assert "CUkernel" not in result.stderr


@pytest.mark.parametrize("settings", [{}, FULL], ids=["default", "full"])
def test_stray_store_is_among_the_suspects(run_guarded, host, settings):
    result = run_guarded([host, "stray-store", "mistaken"], settings)
    assert (result.stdout, result.checks) == ("cudaErrorIllegalAddress\n", ["device-fault"])
    [finding] = result.findings
    assert finding["message"].endswith("spin_until, fill (20 times), scatter on the legacy stream")
    assert ("run_with_stray_store" in stacks_of(finding, "suspect scatter")) == (settings == FULL)


def test_childs_destroy_is_named(run_guarded, host):
    result = run_guarded([host, "child", "mistaken"])
    assert (result.returncode, result.checks) == (0, ["call-after-fork"])
    [finding] = result.findings
    assert finding["message"].startswith("cudaStreamDestroy")
    assert "run_with_child" in stacks_of(finding, "CUDA started in the parent")


def test_static_destructor_that_throws_is_named(run_guarded, host):
    result = run_guarded([host, "static", "mistaken"])
    assert (result.returncode, result.checks) == (-signal.SIGABRT, ["call-after-shutdown"])
    assert "Cache::~Cache called cudaFree" in result.findings[0]["message"]


def test_late_assert_shows_the_lookups_line(run_guarded, job):
    result = run_guarded(job("torch_late_assert", "outside"), FULL)
    assert (result.returncode, result.checks) == (1, ["device-fault"]), result.stderr
    [finding] = result.findings
    assert "CUDA_ERROR_ASSERT" in finding["message"]
    assert "look_up" in stacks_of(finding, "suspect")


def test_loader_that_collects_pinned_memory_is_named(run_guarded, job):
    result = run_guarded(job("torch_forked_loader", "collects"))
    assert (result.returncode, result.checks) == (1, ["call-after-fork"]), result.stderr
    [finding] = result.findings
    assert "__getitem__" in stacks_of(finding, "called")
    assert stacks_of(finding, "CUDA started in the parent") != "[]"


@pytest.mark.parametrize(
    ("name", "argument", "output"),
    [("torch_late_assert", "inside", "done\n"), ("torch_forked_loader", "keeps", "1\n")],
)
def test_correct_job_stays_silent(run_guarded, job, name, argument, output):
    result = run_guarded(job(name, argument), FULL)
    assert (result.returncode, result.stdout, result.findings) == (0, output, []), result.stderr
