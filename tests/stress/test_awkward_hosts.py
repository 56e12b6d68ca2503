"""Hosts that fork, close descriptors, cancel threads, throw, or bring their own dlsym."""

import pytest

# The real driver does not survive most of these habits itself.
pytestmark = pytest.mark.fake_only

CHECKS = {
    "fork": ["user-object-over-release"],
    "close": ["double-destroy"] * 2,
    "cancel": ["double-destroy"],
    "throw": ["double-destroy"],
    "lookup": ["double-destroy"],
}
SEEN_BY_BOTH = "the other interposer saw cuEventCreate\nsurvived\n"


@pytest.fixture
def host(build):
    loader = [build.tests / "stress-c-loader", build.tests / "libstress-awkward-hosts.so"]
    return lambda *words: [*loader, *words]


@pytest.mark.parametrize("habit", CHECKS)
def test_correct_host_cannot_tell(run_bare, run_guarded, host, habit):
    for run in (run_bare, run_guarded):
        result = run(host(habit))
        assert (result.returncode, result.stdout, result.stderr) == (0, "survived\n", "")
        assert result.records == []


@pytest.mark.parametrize("habit", CHECKS)
def test_faulty_host_is_still_protected(run_guarded, host, habit):
    result = run_guarded(host(habit, "faulty"))
    assert (result.returncode, result.stdout, result.stderr) == (0, "survived\n", "")
    assert result.checks == CHECKS[habit]


@pytest.mark.parametrize("first", ["cuguard", "other"])
class TestAnotherDlsymInterposer:
    @pytest.fixture
    def preload(self, build, first):
        libraries = [str(build.library), str(build.tests / "libstress-other-interposer.so")]
        return {"LD_PRELOAD": ":".join(libraries if first == "cuguard" else libraries[::-1])}

    def test_both_work_when_it_passes_lookups_on(self, run_guarded, host, preload):
        result = run_guarded(host("lookup", "faulty"), preload | {"OTHER_INTERPOSER_CHAINS": 1})
        assert (result.returncode, result.stdout) == (0, SEEN_BY_BOTH), result.stderr
        assert result.checks == ["double-destroy"]

    def test_host_is_unharmed_when_it_does_not(self, run_guarded, host, preload):
        result = run_guarded(host("lookup"), preload)
        assert (result.returncode, result.stdout, result.records) == (0, SEEN_BY_BOTH, [])
