"""The hook of PyTorch's allocator, against two libraries that are linked as its own are."""

import subprocess
import sys
from pathlib import Path

import pytest

HOST = Path(__file__).with_name("hosts") / "cached_blocks.py"
REPORT = """void report(void* block, long change, long allocated, long reserved, short device)
    __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");"""
C10 = """static long told;
void report(void* block, long change, long allocated, long reserved, short device) {
  if (allocated == 3 && reserved == 4 && device == 1) told += change < 0 ? -change : change;
}
long bytes_told(void) { return told; }"""
C10_CUDA = "void tell(void* block, long change) { report(block, change, 3, 4, 1); }"


@pytest.fixture(scope="module", params=["lazy", "now"])
def allocator(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("c10")
    needs_c10 = [f"-L{folder}", "-lc10", f"-Wl,-rpath,{folder},-z,{request.param}"]
    for name, source, flags in [("c10", C10, []), ("c10_cuda", C10_CUDA, needs_c10)]:
        command = ["cc", "-xc", "-", "-shared", "-fPIC", "-o", folder / f"lib{name}.so", *flags]
        subprocess.run(command, input=REPORT + source, text=True, check=True)
    return folder / "libc10_cuda.so"


@pytest.mark.parametrize(("how", "calls"), [("freed", 2), ("reused", 3)])
def test_a_freed_block_is_found_at_its_line(run_guarded, allocator, how, calls):
    result = run_guarded([sys.executable, HOST, allocator, how])
    assert (result.stdout, result.checks) == (f"{512 * calls}\n", ["graph-uses-freed"]), result
    [freed] = [stack for stack in result.findings[0]["stacks"] if stack["label"] == "freed"]
    assert "# the free" in HOST.read_text().splitlines()[freed["frames"][-1]["line"] - 1]


@pytest.mark.parametrize(
    ("how", "calls"),
    [("allocated-in-capture", 3), ("warmed-up-by-trees", 2), ("compared-by-trees", 3)],
)
def test_private_pools_and_graph_trees_are_silent(run_guarded, allocator, how, calls):
    result = run_guarded([sys.executable, HOST, allocator, how])
    assert (result.stdout, result.records) == (f"{512 * calls}\n", []), result.stderr
