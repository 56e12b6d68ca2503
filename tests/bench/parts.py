"""The parts of the benchmark. Each prints its table and yields the targets that it can judge."""

import subprocess
import sys
import time

from figures import Figure, Sample, Target, print_table
from lab import BARE, CPUS, CUPTI, DEFAULT, NO_STACKS, SANITIZER

CALLS = {
    "launch": "kernel launch",
    "stream-query": "stream query",
    "stream-cycle": "stream create and destroy",
    "event-record": "event record",
    "event-query": "event query",
    "event-cycle": "event create and destroy",
    "graph-cycle": "graph create and destroy",
    "user-object-cycle": "user object create and release",
    "capture": "capture of 10 kernels, destroyed",
}
NATIVE_CALLS = CALLS | {
    "memory-cycle": "allocate and free",
    "pool-cycle": "allocate and free in stream order",
    "graph-launch": "launch of a graph of 10 kernels",
    "stream-synchronize": "stream synchronize",
    "capture-query": "capture query",
    "forked-capture": "capture with queries and a fork",
}


def added_at_most(name, sample, limit):
    return Target(name, sample.added.median, limit, "ns", sample.added.spread)


def percent_slower(name, samples, limit=1, tool=DEFAULT):
    added, percent = samples[tool].added, samples[BARE].cost.median / 100
    return Target(name, added.median / percent, limit, "% slower", added.spread / percent)


def compare_with_other_tools(table, api):
    for label, samples in table.items():
        for ours, theirs, share in ((NO_STACKS, CUPTI, 0.5), (DEFAULT, SANITIZER, 0.5)):
            if ours in samples and theirs in samples:
                name = f"{ours} adds at most {share:g} of what {theirs} adds, {api}, {label}"
                yield added_at_most(name, samples[ours], share * samples[theirs].added.median)


def time_calls(team, api, rows=NATIVE_CALLS, depth=0):
    table = {NATIVE_CALLS[row]: team.time(row, depth=depth) for row in rows}
    print_table(f"{api}, ns", table)
    yield from compare_with_other_tools(table, api)


def driver(lab):
    with lab.team("driver") as team:
        # While cuguard holds back its first dead streams, the driver has none to recycle.
        first = team.time("stream-cycle", batch=128, rounds=1, warm_ups=0)
        print_table("once in a process, ns", {"each of the first streams": first})
        yield from time_calls(team, "driver API")
        if lab.real:
            launch = team.time("launch", rounds=5 * lab.rounds)
            yield added_at_most("added to a launch, on the GPU", launch[DEFAULT], 10)
    # A real launch varies by several times the limit, and the fake driver's does not.
    with lab.team("driver", {DEFAULT: lab.cuguard(**lab.fake_driver)}) as team:
        yield added_at_most(
            "added to a launch, on the fake driver", team.time("launch")[DEFAULT], 10
        )


def runtime(lab):
    with lab.team("runtime") as team:
        yield from time_calls(team, "runtime API")


def python(lab):
    with lab.team("bindings") as team:
        yield from time_calls(team, "cuda.bindings", CALLS)
        rows = ["event-cycle", "graph-cycle", "user-object-cycle"]
        yield from time_calls(team, "cuda.bindings, 200 frames deeper", rows, depth=200)


def torch(lab):
    rows = {"small-operation": "small PyTorch operation", "graph-replay": "PyTorch graph replay"}
    with lab.team("torch") as team:
        # One percent is far below the spread, so cuguard gets many more turns.
        ours = team.only(NO_STACKS, DEFAULT)
        table = {
            label: team.time(row) | ours.time(row, rounds=25 * lab.rounds)
            for row, label in rows.items()
        }
    print_table("PyTorch, ns", table)
    for label, samples in table.items():
        yield percent_slower(label, samples)


def lookups(lab):
    rows = {"dlsym": "unhooked dlsym", "get-proc-address": "unhooked cuGetProcAddress"}
    with lab.team("driver", (BARE, DEFAULT)) as team:
        table = {label: team.time(row) for row, label in rows.items()}
    print_table("lookups, ns", table)
    for label, samples in table.items():
        yield added_at_most(f"added to an {label}", samples[DEFAULT], 20)


def modes(lab):
    rows = {
        "launch": CALLS["launch"],
        "launch-and-wait": "launch and synchronize",
        "stream-cycle": CALLS["stream-cycle"],
        "busy-stream-cycle": "stream create, launch and destroy",
    }
    for device, emulate in (("ordinary", "0"), ("emulated limited", "1")):
        tools = {BARE: lab.tools[BARE]}
        for mode in "01234":
            tools[f"mode {mode}"] = lab.cuguard(
                CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE=mode, CUGUARD_EMULATE_LIMITED_MANAGED=emulate
            )
        with lab.team("driver", tools) as team:
            table = {label: team.time(row, batch=16) for row, label in rows.items()}
        print_table(f"{device} device, ns", table)
    yield from ()


def threads(lab):
    counts = [count for count in (1, 2, 4, 8, 16) if count <= len(CPUS)]
    rows = ("launch", "event-query", "event-cycle", "graph-cycle", "user-object-cycle")
    with lab.team("driver", (BARE, NO_STACKS, DEFAULT, CUPTI)) as team:
        table = {
            (row, count): team.time(row, batch=128, threads=count)
            for row in rows
            for count in counts
        }
    print_table("threads, ns", {f"{CALLS[r]}, {count}": s for (r, count), s in table.items()})
    for row in rows:
        name = f"{counts[-1]} threads add at most twice what one adds, {CALLS[row]}"
        limit = 2 * table[row, 1][DEFAULT].added.median
        yield added_at_most(name, table[row, counts[-1]][DEFAULT], limit)


def growth(team, request):
    """How many bytes each worker grows by while it answers."""

    def measure(worker):
        before = worker.resident_bytes()
        worker.ask(request)
        return worker.resident_bytes() - before

    return team.each(measure)


def handles(lab):
    million = 1_000_000
    for kind, rows in (("events", ("event-query", "event-cycle")), ("graphs", ("graph-cycle",))):
        table, grown = {}, []
        with lab.team("driver", (BARE, DEFAULT)) as team:
            for count in (10, 1000, 100_000, million):
                grown.append(growth(team, f"hold {kind} {count}"))
                table |= {(row, count): team.time(row) for row in rows}
        print_table(f"live {kind}, ns", {f"{CALLS[r]}, {n:,}": s for (r, n), s in table.items()})
        each = sum(step[DEFAULT] - step[BARE] for step in grown) / million
        yield Target(f"memory for each of a million live {kind}", each, 200, "bytes")
        for row in rows:
            name = f"a million live {kind} add at most twice what a thousand add, {CALLS[row]}"
            limit = 2 * table[row, 1000][DEFAULT].added.median
            yield added_at_most(name, table[row, million][DEFAULT], limit)


def memory(lab):
    full = "full"
    tools = {tool: lab.tools[tool] for tool in (BARE, DEFAULT)}
    tools[full] = lab.cuguard(CUGUARD_MEMORY_CHECK=full)
    captured = "10,000 kernels captured, instantiated and destroyed"
    with lab.team("memory", tools) as team:
        operations = {
            "operation in place": team.time("in-place-operation", rounds=6 * lab.rounds),
            "operation that allocates": team.time("allocating-operation", rounds=6 * lab.rounds),
        }
        replays = {
            "replay of 10 kernels": team.time("replay-10", rounds=4 * lab.rounds),
            "replay of 10,000 kernels": team.time(
                "replay-10000", batch=1, rounds=lab.rounds // 2 + 1
            ),
        }
        grown = {size: growth(team, f"once keep-500-of-{size}") for size in (10, 100)}
        capture = team.time("capture-10000", batch=1, rounds=5, warm_ups=0)
    print_table("memory checks, PyTorch, ns", operations | replays)
    print_table("memory checks, PyTorch, µs", {captured: capture}, scale=1000)
    each = {
        f"{size} kernels on 10 tensors": {
            tool: Sample(Figure([own / 500]), Figure([(own - sizes[BARE]) / 500]))
            for tool, own in sizes.items()
        }
        for size, sizes in grown.items()
    }
    print_table("host memory for each of 500 live graphs, bytes", each)

    for label, samples in (operations | replays).items():
        yield percent_slower(f"memory checks, {label}", samples)
    for label, samples in operations.items():
        yield percent_slower(f"full memory checks, {label}", samples, 5, full)
    yield percent_slower(captured, capture, 5)
    # The driver's own memory for a graph varies by more than cuguard adds.
    *_, many = each.values()
    yield Target(
        "a live graph of 100 kernels adds",
        many[DEFAULT].added.median,
        many[BARE].cost.median / 50,
        "bytes",
    )


def graphs(lab):
    table = {}
    with lab.team("driver", (BARE, NO_STACKS, DEFAULT, CUPTI)) as team:
        for nodes in (10, 1000, 100_000):
            turns = {"rounds": 2, "warm_ups": 0} if nodes > 1000 else {}
            table[f"{nodes:,}"] = team.time("graph-of-nodes", batch=1, nodes=nodes, **turns)
    print_table("nodes built, cloned, instantiated and destroyed, µs", table, scale=1000)
    yield from ()


def stacks(lab):
    rows = {row: CALLS[row] for row in ("launch", "event-cycle")}
    rows["scattered-event-cycle"] = f"{CALLS['event-cycle']} from 32 places"
    with lab.team("driver") as team:
        table = {
            f"{label}, {depth} frames deeper": team.time(row, depth=depth)
            for row, label in rows.items()
            for depth in (0, 8, 200)
        }
    print_table("stack depth, ns", table)
    yield from compare_with_other_tools(table, "driver API")


def churn(lab):
    with lab.team("driver", (DEFAULT,)) as team:
        grown = [growth(team, "churn 1000000")[DEFAULT] / 1024 for _ in range(10)]
    print("\ngrowth over each million create-and-destroy rounds, KiB:", *map(round, grown))
    # Keeping a single byte for each round would come to 8,789 KiB.
    yield Target("growth from one to ten million rounds", sum(grown[1:]), 1024, "KiB")


def time_process(lab, command, rounds):
    """Microseconds that a process takes, bare and guarded in turns."""
    times = {BARE: [], DEFAULT: []}
    for turn in range(rounds):
        for tool in sorted(times, reverse=turn % 2):
            start = time.perf_counter_ns()
            subprocess.run(command, env=lab.env | lab.tools[tool].env, check=True)
            times[tool].append((time.perf_counter_ns() - start) / 1000)
    return {
        tool: Sample(Figure(own), Figure([a - b for a, b in zip(own, times[BARE], strict=True)]))
        for tool, own in times.items()
    }


def start(lab):
    samples = time_process(lab, ["/bin/true"], 30 * lab.rounds)
    print_table("start, µs", {"a process that never uses CUDA": samples})
    added = samples[DEFAULT].added
    yield Target("added to the start of such a process", added.median, 500, "µs", added.spread)
    for what, folder in (("threads", "task"), ("open files", "fd")):
        bare, guarded = (
            subprocess.check_output(["ls", f"/proc/self/{folder}"], env=lab.env | lab.tools[t].env)
            for t in (BARE, DEFAULT)
        )
        extra = len(guarded.split()) - len(bare.split())
        yield Target(f"{what} added to such a process", extra, 0, what)


def torch_start(lab):
    script = "import os, signal, torch; signal.alarm(60); torch.ones(1, device='cuda').item()"
    samples = time_process(lab, [sys.executable, "-c", f"{script}; os._exit(0)"], 5)
    print_table("start, ms", {"import torch to first kernel": samples}, scale=1000)
    yield percent_slower("import torch to first kernel", samples)


ANY_DRIVER = [driver, python, lookups, modes, threads, handles, graphs, stacks, churn, start]
GPU_ONLY = [runtime, torch, memory, torch_start]
