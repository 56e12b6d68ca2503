import pytest

AFTER_UNLOAD = ["callback-after-unload"]


@pytest.mark.parametrize("library", ["plugin", "bare_plugin"])
@pytest.mark.parametrize("role", ["destructor", "host_function"])
def test_callback_of_a_closed_library(library, role, survives, fails_bare):
    words = f"unloading pending {library} {role}"
    fails_bare(f"{words} 1")
    result = survives(f"{words} 1", ["mapped: False", "driver alive"], AFTER_UNLOAD)
    assert f"{library}.so" in result.findings[0]["message"]
    assert "write_line" in str(result.findings[0]["stacks"][1])
    assert "unloading.py" in str(result.findings[0]["stacks"][0])
    survives(f"{words} 2", ["mapped: True", "ran", "driver alive"])


def test_a_library_loaded_again_is_a_new_one(survives):
    survives("unloading reloaded", ["new", "driver alive"], AFTER_UNLOAD)


def test_a_running_callback_keeps_its_library_mapped(survives, fails_bare):
    fails_bare("unloading running")
    survives("unloading running", ["ran", "driver alive"], AFTER_UNLOAD)


@pytest.mark.parametrize("how", ["release", "synchronize"])
@pytest.mark.parametrize("library", ["plugin", "dependent_plugin"])
def test_a_library_or_its_dependency_may_finish_its_callbacks_while_it_closes(
    library, how, survives
):
    survives(f"unloading cleans_up_after_itself {library} {how}", ["ran", "mapped: False"])


def test_functions_beyond_the_last_trampoline_still_run(survives):
    result = survives("unloading many_functions", ["True"])
    assert len(result.troubles) == 1
