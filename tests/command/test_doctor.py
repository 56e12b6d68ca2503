import json

import pytest

ROUTES = ["direct link", "dlsym", "cuGetProcAddress", "cuGetProcAddress_v2"]


def test_every_route_attaches_whatever_the_settings(cuguard, tmp_path):
    env = {"CUGUARD_LOG_FILE": "mine.log", "CUGUARD_PRINT_LEVEL": "Error"}
    result = cuguard("doctor", "--format", "JSON", env=env)
    found = json.loads(result.stdout)
    assert (result.returncode, result.stderr, found["problems"]) == (0, "", [])
    assert found["routes"] == dict.fromkeys(ROUTES, "intercepted")
    assert found["settings"]["CUGUARD_PRINT_LEVEL"] == "error"
    assert not list(tmp_path.iterdir())


def test_a_library_that_hooks_nothing_fails_every_route(install_in, compile_c, run_bare):
    command = install_in("prefix", compile_c("idle.so", "int idle;", "-shared"))
    result = run_bare([command, "doctor", "--format", "json"])
    assert result.returncode == 1
    assert json.loads(result.stdout)["routes"] == dict.fromkeys(ROUTES, "not intercepted")


@pytest.mark.fake_only
@pytest.mark.parametrize(
    ("access", "device", "mode"), [(1, ": not limited", 0), (0, ": limited", 4)]
)
def test_the_advice_follows_the_devices(cuguard, build, access, device, mode):
    output = cuguard("doctor", env={"FAKE_CUDA_CONCURRENT_MANAGED_ACCESS": access}).stdout
    assert str(build.fake_driver_dir) in output
    assert device in output
    assert f"use {mode}:" in output


@pytest.mark.fake_only
@pytest.mark.parametrize(("version", "is_limited"), [(12030, True), (12040, False)])
def test_an_old_driver_is_said_to_hide_kernel_arguments(cuguard, version, is_limited):
    result = cuguard("doctor", env={"FAKE_CUDA_VERSION": version})
    assert result.returncode == 0
    assert ("no layout of a kernel's arguments" in result.stdout) == is_limited


def test_a_driver_that_does_not_load_gets_advice(cuguard, tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    result = cuguard("doctor", env={"LD_LIBRARY_PATH": tmp_path})
    assert result.returncode == 1
    assert "no CUDA driver" in result.stdout
    assert "file too short" in result.stdout
    assert (
        "no CUDA driver"
        in cuguard("doctor", "--self-test", env={"LD_LIBRARY_PATH": tmp_path}).stderr
    )


def test_bad_settings_are_problems(cuguard):
    result = cuguard("doctor", env={"CUGUARD_FORMAT": "xml", "CUGUARD_LEAKCHECK": "1"})
    assert result.returncode == 1
    assert "'xml'" in result.stdout
    assert "did you mean CUGUARD_LEAK_CHECK" in result.stdout
