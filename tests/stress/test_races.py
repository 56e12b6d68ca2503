"""Programs of several streams under the full memory check, against a brute-force judge of order.

To repeat one: build/tests/stress-programs --streams --races --trace --first SEED --count 1
"""

import os
from collections import Counter

import pytest

FULL = {"CUGUARD_MEMORY_CHECK": "full"}
HOUR = 3600


@pytest.fixture
def run_programs(run_guarded, programs, size):
    """Gives the judge's races by kind, and how often cuguard found one."""

    def run(*flags, first=0, count):
        command = [*programs(first=first, count=count, threads=1), "--streams", *flags]
        result = run_guarded(command, FULL, timeout=size(60, HOUR))
        races = Counter(line.split()[2] for line in result.stdout.splitlines())
        assert (result.returncode, result.stderr, races.total()) == (0, "", count)
        assert set(result.checks) <= {"free-while-in-use"}
        del races["none"]
        summaries = [record["summary"] for record in result.summaries]
        return races, sum(summary["errors"] + summary["warnings"] for summary in summaries)

    return run


@pytest.fixture
def count(size, driver):
    return size(1000, 100_000) if driver == "fake" else size(100, 2000)


def test_no_race_is_invented(run_programs, count):
    assert run_programs(count=count) == ({}, 0)


def test_no_race_is_missed(run_programs, count):
    """These are the same programs, each with at most one race added at its end."""
    races, found = run_programs("--races", count=count)
    assert set(races) == {"free", "unmap", "reuse"}
    assert found == races.total()


@pytest.mark.fake_only
def test_memory_stays_flat(run_guarded, programs, size):
    """A leak of three bytes a launch would fail the quick form."""
    result = run_guarded(programs(launches=size(100_000, 10_000_000)), FULL, timeout=size(60, HOUR))
    assert (result.returncode, result.records) == (0, [])
    early, late = map(int, result.stdout.split())
    assert early > 0
    assert (late - early) * os.sysconf("SC_PAGE_SIZE") < 256 * 1024
