import os
import sys

import pytest

ABANDONED = ["teardown-after-shutdown"]
WITHOUT_RELEASE = ["newer log flushed", "older log flushed"]
WITH_RELEASE = ["newer log flushed", "context released: 0", "older log flushed"]
HOLDERS = ["extension ensure", "extension pybind11", "python_helper ensure"]


@pytest.mark.parametrize("holder", HOLDERS)
def test_main_threads_context_crashes_bare(holder, fails_bare):
    fails_bare(f"thread_local hold_context {holder}")


@pytest.mark.parametrize("holder", HOLDERS)
def test_only_the_destructor_that_needs_python_is_abandoned(holder, python, survives):
    survives(f"thread_local hold_context {holder}", WITHOUT_RELEASE, ABANDONED, python)


def test_a_worker_that_ends_releases_its_context(python, survives):
    survives("thread_local on_worker quick", WITH_RELEASE, [], python)


def test_shutdown_waits_for_a_joined_workers_destructors(survives, fails_bare):
    fails_bare("thread_local on_worker slow")
    survives("thread_local on_worker slow", WITH_RELEASE)


@pytest.fixture
def faulty_releases(build):
    folder = build.root / ".deps" / "faulty-cuda-python" / "{}.{}".format(*sys.version_info)
    if not folder.is_dir():
        pytest.skip("needs the faulty cuda-core and cuda-bindings: run scripts/setup-pythons")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


def test_cuda_core_exits_cleanly(faulty_releases, survives, run_bare, host):
    assert run_bare(host("faulty_cuda_core main"), faulty_releases).returncode < 0
    survives("faulty_cuda_core main", ["0.7.0 True"], ABANDONED, env=faulty_releases)


def test_cuda_core_still_releases_on_a_worker(faulty_releases, survives):
    survives("faulty_cuda_core worker", ["0.7.0 True", "False"], env=faulty_releases)
