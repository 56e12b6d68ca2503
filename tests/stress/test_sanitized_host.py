"""In front of a host built with ThreadSanitizer, cuguard neither adds a report nor hides one."""

import re

import pytest

pytestmark = pytest.mark.fake_only


@pytest.mark.parametrize(
    "settings",
    [{}, {"CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE": 4, "CUGUARD_EMULATE_LIMITED_MANAGED": 1}],
    ids=["default", "mode-4"],
)
def test_correct_host_stays_silent(run_guarded, build, settings):
    result = run_guarded([build.tests / "stress-sanitized-host"], settings)
    assert (result.returncode, result.stderr, result.records) == (0, "", [])


def test_race_of_the_host_is_still_found(run_guarded, build):
    result = run_guarded([build.tests / "stress-sanitized-host", "races"])
    assert result.returncode == 66
    assert set(re.findall(r"SUMMARY: .* data race .* in (\w+)", result.stderr)) == {"work"}
