"""What a host makes of bad settings, and of suppression files."""

import json

import pytest


def test_bad_settings_are_named_once_each(run_as_text, script):
    env = {"CUGUARD_FORMAT": "JSON ", "CUGUARD_LEAKCHECK": "1", "CUGUARD_NUM_CALLERS": "many"}
    result = run_as_text(script("dead(); dead()"), env)
    assert result.returncode == 0
    assert [json.loads(line)["trouble"] for line in result.stderr.splitlines()] == [
        "CUGUARD_NUM_CALLERS: bad value 'many': expected 0 to 128; using 16",
        "'CUGUARD_LEAKCHECK' is not a setting and is ignored; did you mean CUGUARD_LEAK_CHECK?",
    ]


def test_a_suppression_hides_only_what_it_names(run_guarded, script, tmp_path):
    (tmp_path / "known.supp").write_bytes(b"# known\r\ndouble-destroy:^legacy$\r\nnonsense\r\n")
    source = """
        def legacy():
            return dead()
        for make in [legacy, dead, legacy, dead]:
            destroy(make())
    """
    result = run_guarded(script(source), {"CUGUARD_SUPPRESSIONS": "known.supp"}, cwd=tmp_path)
    assert result.checks == ["double-destroy"]
    summary = result.summaries[0]["summary"]
    assert (summary["errors"], summary["suppressed"]) == (2, 2)
    assert "'known.supp': line 3: " in result.troubles[0]["trouble"]


@pytest.mark.parametrize("path", ["missing", "/dev/zero", "/"])
def test_an_unusable_suppression_file_is_named(run_guarded, script, path):
    result = run_guarded(script("dead()"), {"CUGUARD_SUPPRESSIONS": path})
    [record] = result.records
    assert result.returncode == 0
    assert record["trouble"].startswith(f"CUGUARD_SUPPRESSIONS: '{path}': ")
