"""What the scenarios cannot check against a GPU: limited devices, injected faults, the WSL form."""

import signal
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.fake_only

MANAGED_HOST = [sys.executable, "-S", Path(__file__).with_name("managed_host.py")]
LIMITED = {"FAKE_CUDA_CONCURRENT_MANAGED_ACCESS": "0"}


@pytest.fixture
def evaluate(run_bare):
    def run(expression, **env):
        prelude = "from ctypes import *; cuda = CDLL('libcuda.so.1'); out = c_void_p()"
        return run_bare([sys.executable, "-S", "-c", f"{prelude}; print({expression})"], env)

    return run


@pytest.mark.parametrize(
    "steps, values",
    [
        ("launch:a sync:a", "1"),
        ("launch:a query:a", "1"),
        ("launch:a destroy:a sync_context", "1"),
        ("launch:a record:a sync_event", "1"),
        ("launch:a record:a wait:b sync:b", "1"),
        ("launch:blocking copy", "1"),
        ("launch:legacy launch:blocking sync:blocking", "2"),
        ("capture:a launch:a", "0"),
        ("attach_host:a launch:b", "1"),
        ("attach:a launch:b", "1"),
        ("attach:a launch:a sync:a launch:b", "2"),
        ("hold:a launch:a callback:a launch:a let_go sync:a", "1 2"),
        ("hold:a callback:a record:a wait:b launch:b let_go sync:b", "0 1"),
    ],
)
def test_legal_access_sees_the_data(run_bare, steps, values):
    result = run_bare(MANAGED_HOST + steps.split(), LIMITED)
    assert (result.returncode, result.stdout.split()) == (0, values.split())


@pytest.mark.parametrize(
    "steps",
    [
        "launch:a",
        "launch:a destroy:a",
        "launch:a sync:b",
        "launch:a copy",
        "launch:a record:a launch:a sync_event",
        "launch:a attach_host:a",
        "attach:a launch:a",
        "attach:a destroy:a launch:b",
        "launch:b callback:a sync:a sync:b",
    ],
)
def test_illegal_access_faults_only_on_a_limited_device(run_bare, steps):
    command = MANAGED_HOST + steps.split()
    assert run_bare(command, LIMITED).returncode == -signal.SIGSEGV
    second_is_limited = {"FAKE_CUDA_DEVICES": 2, "FAKE_CUDA_CONCURRENT_MANAGED_ACCESS": "1,0"}
    assert run_bare(command, second_is_limited).returncode == 0


@pytest.mark.parametrize(
    "faults, statuses",
    [
        ("cuGraphCreate:2:999", [0, 0, 999, 0]),
        (" CUGRAPHCREATE : 2+ : out_of_memory\r\n", [0, 0, 2, 2]),
        ("*:2:CUDA_ERROR_UNKNOWN,cuGraphCreate:3:1", [0, 999, 0, 1]),
        ("cuGraphCreate", [0, 0, 0, 0]),
    ],
)
def test_injected_faults(evaluate, faults, statuses):
    calls = "[cuda.cuInit(0)] + [cuda.cuGraphCreate(byref(out), 0) for _ in range(3)]"
    result = evaluate(calls, FAKE_CUDA_FAIL=faults)
    assert result.stdout.strip() == str(statuses)
    assert ("FAKE_CUDA_FAIL" in result.stderr) == (not any(statuses))


@pytest.mark.parametrize(
    "version, layout",
    [
        (12040, [(0, 1), (16, 32), (48, 2), (56, 8), (64, 8), "error 1"]),  # as on an H200
        (12030, ["error 801"] * 6),
    ],
)
def test_argument_layout_is_read_from_ptx(run_bare, version, layout):
    ptx = b"""// .entry odd()
.version 7.0
.visible .entry odd(.param .u8 a, .param .align 16 .b8 s[32], /* , */ .param .u16 c,
                    .param .f64 d, .param .u64 .ptr .global .align 1 e) { ret; }"""
    program = f"""
from ctypes import *
cuda = CDLL("libcuda.so.1")
library, kernel, offset, size = c_void_p(), c_void_p(), c_size_t(), c_size_t()
cuda.cuInit(0)
cuda.cuLibraryLoadData(byref(library), {ptx!r}, None, None, 0, None, None, 0)
cuda.cuLibraryGetKernel(byref(kernel), library, b"odd")
for index in range(6):
    error = cuda.cuKernelGetParamInfo(kernel, c_size_t(index), byref(offset), byref(size))
    print("error " + str(error) if error else (offset.value, size.value))
"""
    result = run_bare([sys.executable, "-S", "-c", program], {"FAKE_CUDA_VERSION": version})
    assert result.stdout.splitlines() == list(map(str, layout))


@pytest.mark.parametrize(
    "name, version, flags, symbol",
    [
        ("cuStreamDestroy", 3020, 0, "cuStreamDestroy"),
        ("cuStreamDestroy", 13000, 2, "cuStreamDestroy_v2"),
        ("cuStreamGetCaptureInfo", 12000, 1, "cuStreamGetCaptureInfo_v2"),
        ("cuStreamGetCaptureInfo", 12030, 2, "cuStreamGetCaptureInfo_v3_ptsz"),
    ],
)
@pytest.mark.parametrize("form", ["fake-driver", "fake-driver-wsl"])
def test_resolver_gives_the_export_except_on_wsl(
    evaluate, build, form, name, version, flags, symbol
):
    folder = build.dir / form
    inner = folder / ("libcuda.so.1" if form == "fake-driver" else "drivers/libcuda.so.1.1")
    result = evaluate(
        f"cuda.cuGetProcAddress_v2(b'{name}', byref(out), {version}, c_uint64({flags}), None),"
        f"out.value == cast(CDLL({str(inner)!r}).{symbol}, c_void_p).value,"
        f"out.value == cast(cuda.{symbol}, c_void_p).value",
        LD_LIBRARY_PATH=folder,
    )
    assert result.stdout.split() == ["0", "True", str(form == "fake-driver")]
