"""The memory checks on real jobs: silent while a job is correct, and exact about its mistake.

A job checks its own results, prints the size of the log, and then makes the mistake on the line
that has a `mistake:` comment.
"""

import re
from functools import partial
from pathlib import Path

import pytest

pytestmark = pytest.mark.real_only

GRAPH, RACE, REFILL = "graph-uses-freed", "free-while-in-use", "host-buffer-overwritten"
LEVELS = {"default": {}, "full": {"CUGUARD_MEMORY_CHECK": "full"}}
BOTH, FULL = list(LEVELS), ["full"]
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
ASYNC = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}


def describe_frame(frame):
    place = f"{frame['file']}:{frame['line']}" if frame["line"] else frame["module"]
    return f"    {frame['function'][:100]} {place}"


def describe(title, result):
    lines = [f"===== {title}: exit status {result.returncode}", result.stdout, result.stderr]
    for record in result.records:
        if "check" not in record:
            lines.append(str(record))
            continue
        lines.append("{severity} {check}: {message}\n  action: {action}".format(**record))
        for stack in record["stacks"]:
            lines += [f"  {stack['label']}", *map(describe_frame, stack["frames"])]
    return "\n".join(lines)


@pytest.fixture
def judge(run_guarded, side_by_side, tmp_path):
    """Runs a command at each level. `faults(result)` yields what is wrong with one run."""

    def run(command, levels, faults, env=None):
        runs = [
            partial(run_guarded, command, LEVELS[level] | (env or {}), timeout=150, cwd=tmp_path)
            for level in levels
        ]
        failures = []
        for level, result in zip(levels, side_by_side(*runs), strict=True):
            found = list(faults(result))
            if result.returncode != 0 or result.troubles:
                found.append("it did not end well")
            if found:
                failures.append(describe(f"{level}: {'; '.join(found)}", result))
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)

    return run


def faults_in_findings(result, check, source, comment):
    [line] = [n for n, text in enumerate(source.read_text().splitlines(), 1) if comment in text]
    if set(result.checks) != {check}:
        yield f"expected {check}, found {result.checks}"
    for finding in result.findings:
        frames = [frame for stack in finding["stacks"] for frame in stack["frames"]]
        if (source.name, line) not in [(Path(f["file"]).name, f["line"]) for f in frames]:
            yield f"a {finding['check']} does not name {source.name}:{line}"


def case(words, check, levels, env=None, refused=False):
    return pytest.param(words.split(), check, levels, env, refused, id=words.replace(" ", "-"))


# Neighbours go to one pytest-xdist worker, so the two slow jobs that compile are kept apart.
@pytest.mark.parametrize(
    ("words", "check", "levels", "env", "refused"),
    [
        case("transformers_generate", GRAPH, BOTH),
        case("cupy_graph_array", GRAPH, BOTH),
        case("cupy_graph_module", GRAPH, BOTH, refused=True),
        case("torch_graph_pinned", GRAPH, BOTH, refused=True),
        case("torch_graph_compiled", GRAPH, BOTH),
        case("torch_graph_callables", GRAPH, BOTH),
        case("torch_graph_pool", GRAPH, BOTH),
        case("torch_graph_training native", GRAPH, BOTH),
        case("torch_graph_training expandable", GRAPH, BOTH, EXPANDABLE),
        case("torch_graph_training cudaMallocAsync", GRAPH, BOTH, ASYNC),
        case("torch_graph_nccl", GRAPH, BOTH),
        case("triton_graph", GRAPH, BOTH),
        case("torch_offload fsdp", RACE, FULL),
        case("torch_offload ddp", RACE, FULL),
        case("torch_offload rnn", RACE, FULL),
        case("torch_prefetch loader", RACE, FULL),
        case("torch_prefetch list", RACE, FULL),
        case("torch_side_streams", RACE, FULL),
        case("torch_staging", REFILL, FULL),
    ],
)
def test_job_is_silent_until_its_mistake(judge, job, words, check, levels, env, refused):
    command = job(*words)

    def faults(result):
        sizes = set(re.findall(r"correct part logged (\d+) bytes", result.stdout))
        if sizes != {"0"}:
            yield f"the correct part {'was reported' if sizes else 'did not finish'}"
        if ("refused" in result.stdout) != refused:
            yield "the launch was not refused"
        yield from faults_in_findings(result, check, command[1], "# mistake:")

    judge(command, levels, faults, env)


COMMAND_BUFFERS = {"XLA_FLAGS": "--xla_gpu_graph_min_graph_size=1 --xla_gpu_autotune_level=0"}


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("jax_command_buffers", COMMAND_BUFFERS),
        # With this allocator the driver sees each buffer's free.
        ("jax_command_buffers", COMMAND_BUFFERS | {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}),
        ("core_graph_buffers", {}),
    ],
    ids=["jax", "jax-without-a-cache", "core"],
)
def test_job_launches_graphs_and_is_silent(judge, job, name, env):
    def faults(result):
        if any(finding["severity"] != "note" for finding in result.findings):
            yield "it was reported"
        if not any(
            "cuGraphLaunch" in str(record["summary"]["calls"]) for record in result.summaries
        ):
            yield "it launched no graph"

    judge(job(name), BOTH, faults, env | {"CUGUARD_PRINT_LEVEL": "note"})


# The check, the levels that have it, and what the correct and the mistaken form print.
HOST_CASES = {
    "graph-freed-buffer": (GRAPH, BOTH, "0", "0"),
    "stack-buffer-in-graph": (GRAPH, BOTH, "7", "refused 0"),
    "double-free": ("double-destroy", BOTH, "0", "0"),
    "stale-free": ("double-destroy", FULL, "0", "0"),
    "free-async-other-stream": (RACE, FULL, "1", "1"),
    "launch-freed-pointer": ("use-after-destroy", FULL, "7", "0"),
}


@pytest.mark.parametrize("form", ["correct", "mistaken"])
@pytest.mark.parametrize("name", HOST_CASES)
def test_runtime_host(judge, build, name, form):
    check, levels, *outputs = HOST_CASES[name]
    output = outputs[form == "mistaken"]

    def faults(result):
        if result.stdout.strip() != output:
            yield f"expected the output {output!r}"
        if form == "mistaken":
            source = Path(__file__).with_name("memory_host.cu")
            yield from faults_in_findings(result, check, source, f"// mistake: {name}")
        elif result.findings:
            yield "it was reported"

    judge([build.tests / "memory-host", name, form], levels, faults)
