"""Starts workers under each tool and makes them take turns."""

import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from figures import Figure, Sample

BARE, NO_STACKS, DEFAULT, CUPTI, SANITIZER = "bare", "no stacks", "cuguard", "CUPTI", "sanitizer"
ALL_TOOLS = (BARE, NO_STACKS, DEFAULT, CUPTI, SANITIZER)
ANSWER_TIMEOUT = 40
CPUS = os.sched_getaffinity(0)


class WorkerLost(Exception):
    pass


@dataclass
class Tool:
    env: dict = field(default_factory=dict)
    prefix: tuple = ()


class Worker:
    def __init__(self, tool, command, env):
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the worker
        self.process = subprocess.Popen(
            [*tool.prefix, *command],
            env=env | tool.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            bufsize=0,
            start_new_session=True,
        )

    def answer(self):
        pipe, text = self.process.stdout, b"\n"
        while select.select([pipe], [], [], ANSWER_TIMEOUT)[0] and (more := pipe.read(4096)):
            text += more
            # compute-sanitizer's own lines start with "==".
            for line in text.split(b"\n")[:-1]:
                if line.split()[:1] == [b"="]:
                    return [float(word) for word in line.split()[1:]]
        self.errors.seek(0)
        said = (text + self.errors.read()).decode(errors="replace").strip()
        raise WorkerLost(said[-500:] or "it ended or did not answer")

    def ask(self, request, one_cpu=True):
        # Every worker is timed on the same CPU, which removes much of the noise between them.
        with suppress(OSError):
            os.sched_setaffinity(self.process.pid, {max(CPUS)} if one_cpu else CPUS)
            self.process.stdin.write(f"{request}\n".encode())
        return self.answer()

    def resident_bytes(self):
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)


class Team:
    """One program under several tools. A worker that fails drops out and the others go on."""

    def __init__(self, lab, workers):
        self.lab, self.workers = lab, workers

    def each(self, action, reverse=False):
        results = {}
        for name, worker in list(self.workers.items())[:: -1 if reverse else 1]:
            try:
                results[name] = action(worker)
            except WorkerLost as error:
                self.lab.complain(f"lost the worker for '{name}': {error}")
                self.workers.pop(name).stop()
        return results

    def only(self, *names):
        return Team(self.lab, {name: self.workers[name] for name in names if name in self.workers})

    def take_turns(self, request, rounds, warm_ups=1, one_cpu=True):
        return [
            self.each(lambda worker: worker.ask(request, one_cpu), reverse=turn % 2)
            for turn in range(warm_ups + rounds)
        ][warm_ups:]

    def time(self, row, *, batch=64, threads=1, depth=0, nodes=0, rounds=None, warm_ups=1):
        """Returns a Sample for each tool."""
        request = f"time {row} {batch} {threads} {depth} {nodes}"
        turns = self.take_turns(request, rounds or self.lab.rounds, warm_ups, threads == 1)
        samples = {}
        for name in self.workers:
            if len(turns[0][name]) == 2:
                added = [turn[name][1] for turn in turns]
            else:
                added = [turn[name][0] - turn[BARE][0] for turn in turns if BARE in turn]
            samples[name] = Sample(Figure([turn[name][0] for turn in turns]), Figure(added))
        return samples


class Lab:
    def __init__(self, build, real, rounds):
        self.build, self.real, self.rounds = build, real, rounds
        self.complaints = []
        inherited = ("CUGUARD_", "CUDA_PYTHON_STREAM_", "LD_PRELOAD")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(inherited)}
        self.env["PYTHONHASHSEED"] = "0"
        self.tools = {
            BARE: Tool(),
            NO_STACKS: self.cuguard(CUGUARD_NUM_CALLERS="0"),
            DEFAULT: self.cuguard(),
        }
        self.fake_driver = {"LD_LIBRARY_PATH": str(build / "fake-driver")}
        if not real:
            self.env |= self.fake_driver
            return
        if (cupti := build / "tests/libempty-cupti.so").exists():
            self.tools[CUPTI] = Tool({"CUDA_INJECTION64_PATH": str(cupti)})
        if sanitizer := shutil.which("compute-sanitizer"):
            self.tools[SANITIZER] = Tool(prefix=(sanitizer,))

    def cuguard(self, **settings):
        return Tool({"LD_PRELOAD": str(self.build / "libcuguard.so"), **settings})

    def complain(self, message):
        self.complaints.append(message)
        print(f"bench: {message}", file=sys.stderr, flush=True)

    @contextmanager
    def team(self, program, tools=ALL_TOOLS):
        """`tools` names some of the usual tools, or maps names to others."""
        if not isinstance(tools, dict):
            tools = {name: self.tools[name] for name in tools if name in self.tools}
        if program in ("driver", "runtime"):
            command = [self.build / f"tests/bench-{program}"]
        else:
            command = [sys.executable, Path(__file__).with_name("python_worker.py"), program]
        workers = {name: Worker(tool, command, self.env) for name, tool in tools.items()}
        team = Team(self, dict(workers))
        try:
            team.each(Worker.answer)
            yield team
        finally:
            for worker in team.workers.values():
                worker.stop()
            for worker in workers.values():
                worker.process.wait()
