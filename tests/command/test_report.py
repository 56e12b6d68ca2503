import json
import os
import random
import resource
import shlex
import subprocess
from pathlib import Path

import pytest

LINE_LIMIT = 4 << 20
# Written by version 0.1.0. Never change them: users keep such files.
RELEASED = Path(__file__).with_name("released-0.1.0")


def finding(place="step", check="double-destroy", severity="error", file="/src/a.cu", **fields):
    frame = {"function": place, "file": file, "line": 8, "module": "/bin/app", "offset": 4096}
    record = {"version": 1, "check": check, "severity": severity, "message": f"in {place}"}
    record |= {"pid": 1, "fingerprint": place, "stacks": [{"label": "used", "frames": [frame]}]}
    return json.dumps(record | fields) + "\n"


def summary(place, count):
    repeats = [{"fingerprint": place, "check": "double-destroy", "count": count}]
    return json.dumps({"version": 1, "summary": {"suppressed": 2, "repeats": repeats}}) + "\n"


def results_of(run):
    return json.loads(run.stdout)["runs"][0]["results"]


@pytest.fixture
def report(cuguard, tmp_path):
    def report(log, *flags):
        (tmp_path / "log").write_bytes(log if isinstance(log, bytes) else log.encode())
        return cuguard("report", *flags, "log")

    return report


def test_the_logs_of_ranks_merge_and_their_suppressions_hold(cuguard, host, tmp_path):
    job = ["sh", "-c", "".join(f"RANK={n} {shlex.join(host(n))} & " for n in (1, 2, 3)) + "wait"]
    cuguard("run", "--format", "json", "--log-file", "rank%q{RANK}.json", *job)
    logs = sorted(tmp_path.glob("rank*.json"))
    merged = cuguard("report", "--write-suppressions", "known", "--error-exitcode", "9", *logs)
    assert (merged.returncode, merged.stderr, len(logs)) == (9, "", 3)
    assert merged.stdout.count("error double-destroy") == 1
    assert "seen: 6 times in 3 processes" in merged.stdout
    assert cuguard("run", "--error-exitcode", "9", *job).returncode == 9
    assert cuguard("run", "--error-exitcode", "9", "--suppressions", "known", *job).returncode == 0


def test_the_worst_come_first_with_their_true_counts(report):
    log = finding("mild", "leak", "warning") * 50 + finding("rare") + summary("common", 4)
    output = report(log + finding("common") * 2 + summary("lost", 2)).stdout
    assert [line for line in output.splitlines() if line.startswith(("cuguard", "  seen"))] == [
        "cuguard error double-destroy: in common",
        "  seen: 6 times in 2 processes",
        "cuguard error double-destroy: only its repeats are in these logs",
        "  seen: 2 times",
        "cuguard error double-destroy: in rare",
        "  seen: once",
        "cuguard warning leak: in mild",
        "  seen: 50 times in 50 processes",
        "cuguard summary: 9 errors, 50 warnings, 4 suppressed",
    ]


def test_a_log_named_twice_counts_once_and_a_dash_is_standard_input(report, cuguard):
    assert "seen: once" in report(finding(), "./log").stdout
    assert "seen: 2 times" in cuguard("report", "log", "-", input=finding()).stdout


def test_a_folder_stands_for_the_files_in_it(report, cuguard):
    assert "0 errors" in cuguard("report", ".").stdout
    assert report(finding()) == cuguard("report", ".") == cuguard("report", ".", "log")


def test_a_log_saved_by_an_editor_reads_the_same(report):
    clean = report(finding("a") + finding("b"))
    assert report("\ufeff" + finding("a").replace("\n", " \r\n\r\n") + finding("b")[:-1]) == clean


def test_a_last_line_cut_anywhere_is_tolerated(cuguard, tmp_path):
    line = finding("é")
    cuts = range(1, len(line) - 1, 3)
    for cut in cuts:
        (tmp_path / str(cut)).write_text(line + line[:cut])
    result = cuguard("report", *cuts)
    assert result.returncode == 0
    assert result.stderr.count(":2: the last line is cut off") == len(cuts)
    assert f"seen: {len(cuts)} times" in result.stdout


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (finding()[:40] + "\n", "JSON"),
        ("==1== cuguard error leak: x\n", "--format json"),
        ("[]\n", "'version' is missing"),
        (finding(version=2), "version 2"),
        (finding(severity="fatal"), "'fatal' is not a severity"),
        (finding(stacks=7), "'stacks' has the wrong type"),
        (finding(pid=1 << 40), "'pid' is out of range"),
        (summary("step", -1), "'count' has the wrong type"),
        (finding()[:-1] + "\0junk\n", "NUL"),
        pytest.param("[" * 100_000 + "]" * 100_000 + "\n", "'version' is missing", id="deep"),
    ],
)
def test_any_other_bad_line_is_named(report, line, reason):
    result = report(finding() + line + finding())
    assert result.returncode == 1
    assert result.stderr.startswith("cuguard: log:2: ")
    assert reason in result.stderr
    assert "seen: 2 times" in result.stdout


@pytest.mark.parametrize("name", ["missing", "/dev/zero"])
def test_what_cannot_be_read_is_never_called_clean(cuguard, name):
    result = cuguard("report", name)
    assert (result.returncode, result.stdout) == (1, "")
    assert name in result.stderr


def test_the_limit_on_a_line(report):
    line = finding()[:-1].ljust(LINE_LIMIT)
    assert report(line + "\n").returncode == 0
    assert "longer than 4 MiB" in report(line + " \n").stderr


def test_the_librarys_own_complaints_are_passed_on(report):
    result = report('{"version": 1, "trouble": "bad\\u001b[2J"}\n')
    assert (result.returncode, result.stderr) == (0, "cuguard: log:1: bad\\x1b[2J\n")


def test_sarif_points_at_the_projects_source(report, tmp_path):
    record = json.loads(finding("f{0}[x](1)", file=str(tmp_path / "src/a b#é.cu")))
    library = {"function": "free", "file": "/usr/include/x.h", "line": 3}
    record["stacks"][0]["frames"].insert(0, library)
    log = json.dumps(record) + "\n" + summary(record["fingerprint"], 4)
    (result,) = results_of(report(log, "--format", "sarif"))
    assert (result["ruleId"], result["level"]) == ("double-destroy", "error")
    assert result["occurrenceCount"] == 5
    assert result["message"]["text"].startswith(r"in f{{0}}\[x\](1)")
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"] == {"uri": "src/a%20b%23%C3%A9.cu"}
    assert place["region"] == {"startLine": 8}
    assert place["address"] == {"absoluteAddress": 4096}
    innermost = result["stacks"][0]["frames"][0]["location"]["physicalLocation"]
    assert innermost["artifactLocation"] == {"uri": "file:///usr/include/x.h"}
    assert results_of(report("", "--format", "sarif")) == []


@pytest.mark.parametrize(
    ("log", "uri"),
    [
        (finding(stacks=[{"frames": [{"offset": 7}, {"module": "/bin/app"}]}]), "file:///bin/app"),
        (finding(stacks=[{"label": "created", "frames": []}]), "log"),
        (summary("lost", 2), "log"),
    ],
    ids=["generated code", "no stack kept", "only repeats"],
)
def test_every_sarif_result_names_a_file(report, log, uri):
    (result,) = results_of(report(log, "--format", "sarif"))
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == uri


def test_sarif_lists_equal_stacks_once(report):
    stacks = [{"label": label, "frames": []} for label in ("ended", "forked", "forked")]
    (result,) = results_of(report(finding(stacks=stacks), "--format", "sarif"))
    assert [stack["message"]["text"] for stack in result["stacks"]] == ["ended", "forked"]


def test_suppressions_are_added_once_and_never_to_a_log(report, tmp_path):
    known = tmp_path / "known"
    known.write_text("leak:mine")
    for _ in range(2):
        report(finding(message="two\n*:*"), "--write-suppressions", "known")
    lines = [line for line in known.read_text().splitlines() if line and line[0] != "#"]
    assert lines == ["leak:mine", "double-destroy:@^step$"]
    assert report(finding(), "--write-suppressions", "log").returncode == 2
    assert (tmp_path / "log").read_text() == finding()


def test_a_released_log_and_its_suppressions_open_whole(report, tmp_path):
    known = tmp_path / "known"
    known.write_bytes((RELEASED / "known.supp").read_bytes())
    log = (RELEASED / "log.jsonl").read_bytes()
    result = report(log, "--write-suppressions", "known")
    assert (result.returncode, result.stdout) == (0, (RELEASED / "report.txt").read_text())
    assert result.stderr.count("\n") == 1 and "CUGUARD_TYPO" in result.stderr
    assert known.read_bytes() == (RELEASED / "known.supp").read_bytes()
    assert f"findings: {len(results_of(report(log, '--format', 'sarif')))}\n" in result.stdout


def test_a_suppression_for_a_chinese_name_hides_only_that_name(report, tmp_path):
    report(finding("计算"), "--write-suppressions", "known")
    report(finding("计算") + finding("释放") + finding("step"), "--write-suppressions", "known")
    lines = (tmp_path / "known").read_text(encoding="utf-8").splitlines()
    assert len([line for line in lines if line.startswith("double-destroy")]) == 3


def test_a_record_that_follows_a_torn_one_on_its_line_is_recovered(report):
    torn = finding("torn")
    cuts = range(1, len(torn))
    result = report("".join(torn[:cut] + torn[:cut] + finding() for cut in cuts))
    assert result.returncode == 1
    assert "log:40: a JSON object is cut off" in result.stderr
    assert f"seen: {len(cuts)} times" in result.stdout


def test_a_run_whose_checking_stopped_is_never_called_clean(report):
    log = '{"version": 1, "trouble": "checking has stopped", "stopped": true}\n'
    result = report(log, "--error-exitcode", "9")
    assert result.returncode == 9
    assert "0 errors, 0 warnings, but checking stopped early" in result.stdout
    [run] = json.loads(report(log, "--format", "sarif").stdout)["runs"]
    assert run["invocations"] == [{"executionSuccessful": False}]


def test_the_longest_line_becomes_sarif_in_modest_memory(build, tmp_path):
    frames = [{"file": "a.cu", "line": 1}] * (LINE_LIMIT // 30)
    (tmp_path / "log").write_text(finding(stacks=[{"frames": frames}]))
    output = subprocess.check_output(
        [build.cli, "report", "--format", "sarif", tmp_path / "log"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20)),
    )
    assert output.count(b"startLine") == len(frames) + 1


def test_memory_does_not_grow_with_the_log(build, size):
    def peak_kib(process):
        with open(f"/proc/{process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    rounds = size(10, 100)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([build.cli, "report", "-"], **pipes) as process:
        peaks = []
        for start in range(0, rounds * 10_000, 10_000):
            lines = (finding(f"f{pid % 20}", pid=pid) for pid in range(start, start + 10_000))
            process.stdin.writelines(lines)
            peaks.append(peak_kib(process))
        assert f"{rounds * 10_000} errors" in process.communicate()[0]
    assert peaks[-1] - peaks[0] < 256


def mutate_value(rng, value):
    if not isinstance(value, (dict, list)) or not value or rng.random() < 0.1:
        odd = [None, True, -1, 0, 2**32, 2**64 - 1, 1e300, "", "\x1b\n\0", "/", "../%", [], [7], {}]
        return rng.choice(odd)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = mutate_value(rng, value[key])
    return value


def mutate(rng, line):
    if rng.random() < 0.6:
        return json.dumps(mutate_value(rng, json.loads(line))).encode()
    data = bytearray(line.encode())
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data[at : at + rng.randint(0, 3)] = rng.choice([rng.randbytes(2), b"e999", b"\\u", b'"'])
    return bytes(data)


@pytest.mark.parametrize("seed", range(100 if os.environ.get("LONG_TESTS") == "1" else 3))
def test_damaged_lines_harm_neither_the_command_nor_their_neighbours(report, seed):
    rng = random.Random(seed)
    originals = [make(f"f{n}") for n in range(1500) for make in (finding, lambda f: summary(f, 3))]
    whole = finding("whole", fingerprint="untouched").encode()
    log = b"".join(mutate(rng, line) + b"\n" + whole for line in originals)
    text = report(log, "--write-suppressions", "known")
    assert text.returncode == 1
    assert f"seen: {len(originals)} times in {len(originals)} processes" in text.stdout
    assert not {chr(code) for code in range(32) if code != 10} & set(text.stdout + text.stderr)
    # Adding to the file shows that all of it parses.
    sarif = report(log, "--format", "sarif", "--write-suppressions", "known")
    assert f"distinct findings: {len(results_of(sarif))}\n" in text.stdout
