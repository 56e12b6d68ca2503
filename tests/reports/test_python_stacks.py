import sys
from pathlib import Path


def places(stack, file="job.py"):
    frames = [frame for frame in stack["frames"] if Path(frame["file"]).name == file]
    return [(frame["function"], frame["line"]) for frame in frames]


def test_each_call_site_is_a_place_with_its_history(run_guarded, script, python):
    source = """
        class Pool:
            def __init__(self, stream):
                destroy(stream)
        def générer():
            yield create()
        stream = next(générer())
        destroy(stream)
        for _ in range(200):
            Pool(stream)
        {gap}
        destroy(
            stream,
        )
    """
    result = run_guarded(script(source.replace("{gap}", "\n" * 300), python))
    first, second = result.findings
    assert places(first["stacks"][0]) == [("__init__", 4), ("<module>", 10)]
    assert places(first["stacks"][-1]) == [("générer", 6), ("<module>", 7)]
    assert places(second["stacks"][0]) == [("<module>", 312)]
    assert all(frame["python"] for frame in first["stacks"][0]["frames"])
    [repeat] = result.summaries[0]["summary"]["repeats"]
    assert (repeat["fingerprint"], repeat["count"]) == (first["fingerprint"], 199)


def test_code_at_a_reused_address_is_told_apart(run_guarded, script, python):
    source = """
        stream = dead()
        for number in range(20):
            exec(compile("destroy(stream)", f"cell{number}", "exec"))
    """
    result = run_guarded(script(source, python))
    files = [finding["stacks"][0]["frames"][1]["file"] for finding in result.findings]
    assert files == [f"cell{number}" for number in range(20)]


def test_threads_and_finalization_have_frames(run_guarded, script, python):
    source = """
        import threading
        class Last:
            def __del__(self, destroy=cuda.cuStreamDestroy_v2, stream=dead()):
                destroy(stream)
        def work():
            mistake()
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        last = Last()
    """
    result = run_guarded(script(source, python))
    assert [places(finding["stacks"][0]) for finding in result.findings] == [
        [("work", 7)],
        [("__del__", 5)],
    ]
    assert result.findings[0]["tid"] != result.findings[0]["pid"]


def test_daemon_threads_may_take_stacks_through_finalization(run_guarded, script, python, size):
    source = """
        import threading, time
        def churn(depth):
            while depth == 0:
                dead()
            churn(depth - 1)
        for _ in range(4):
            threading.Thread(target=churn, args=[120], daemon=True).start()
        time.sleep(0.01)
    """
    for _ in range(size(2, 100)):
        result = run_guarded(script(source, python), {"CUGUARD_NUM_CALLERS": 128})
        assert (result.returncode, result.records) == (0, [])


def test_a_report_names_the_test_of_each_step(run_guarded, script):
    source = """
        streams = []
        def test_creates():
            streams.append(create())
        def test_arms():
            destroy(streams[0])
        def test_hits():
            destroy(streams[0])
    """
    _, path = script(source, name="test_job.py")
    result = run_guarded([sys.executable, "-m", "pytest", "-q", path.name], cwd=path.parent)
    assert [stack["test"] for stack in result.findings[0]["stacks"]] == [
        f"test_job.py::test_{name}" for name in ("hits", "arms", "creates")
    ]


def test_an_odd_file_name_stays_text(run_guarded, run_as_text, script):
    command = script(r"""exec(compile("mistake()", "\x1b[2J\n\udcff€😀.py", "exec"))""")
    [finding] = run_guarded(command).findings
    assert finding["stacks"][0]["frames"][2]["file"] == "\x1b[2J\n\ufffd€😀.py"
    assert r"\x1b[2J\x0a\xff€😀.py:1 in <module>" in run_as_text(command).stderr


def test_a_thread_inside_the_loader_blocks_neither_stacks_nor_dlclose(run_guarded, script):
    """Its callback waits for the GIL with the loader's list locked, as threadpoolctl's does."""
    source = """
        import _ctypes, ctypes, threading, time
        held = ctypes.PyDLL("libcuda.so.1")
        create, destroy = held.cuStreamCreate, held.cuStreamDestroy_v2
        stream = ctypes.c_void_p()
        cycle = "create(ctypes.byref(stream), 0); destroy(stream)"
        mistake()
        exec(cycle)
        libraries = [_ctypes.dlopen("libc.so.6") for _ in range(50)]
        visit = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(lambda *_: 0)
        walk = ctypes.CDLL(None).dl_iterate_phdr
        def scan():
            while libraries: walk(visit, None)
        scanner = threading.Thread(target=scan)
        scanner.start()
        while libraries:
            exec("\\n" * len(libraries) + cycle)
            _ctypes.dlclose(libraries.pop())
            time.sleep(0.001)
        scanner.join()
    """
    assert run_guarded(script(source)).returncode == 0
