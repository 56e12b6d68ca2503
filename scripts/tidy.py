"""Runs clang-tidy on the sources of a configured build, a target at a time.

Nearly all of clang-tidy's time goes into the libraries' headers, so the sources of a target are
checked as one translation unit. Those that do not compile together are checked apart.

usage: tidy.py BUILD_FOLDER [PATTERN_OF_SOURCES]
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = [
    "clang-tidy-19",
    "--quiet",
    f"--config-file={ROOT}/.clang-tidy",
    "--extra-arg=-ferror-limit=0",
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-Wno-unused-command-line-argument",
    "--extra-arg=-Wno-shadow",
]
ALL_CHECKS = "-bugprone-suspicious-include"
# clang-tidy will not run without a check. This one walks no syntax tree.
PARSE_ONLY = "-*,readability-duplicate-include"
# Flags that bear only on the machine code.
IRRELEVANT_FLAG = re.compile(
    r"-O|-g|--param|-f(no-)?(lto|builtin|visibility|function-sections|tls-model)"
)
COMPILE_ERROR = re.compile(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-", re.MULTILINE)
# misc-unused-using-decls looks only at the main file.
USING_DECLARATION = re.compile(r"^\s*using [\w:]+;", re.MULTILINE)

Command = tuple[str, ...]


def without_files(command: str) -> Command:
    """Leaves out the source, the object, GCC's precompiled header and the irrelevant flags."""
    words = shlex.split(command)
    dropped = {i for i, word in enumerate(words) if word in ("-c", "-o")}
    dropped |= {i - 1 for i, word in enumerate(words) if word.endswith("cmake_pch.hxx")}
    kept = (word for i, word in enumerate(words) if not dropped & {i, i - 1})
    return tuple(word for word in kept if not IRRELEVANT_FLAG.match(word))


def sources_in(file: Path) -> list[Path]:
    """Looks through the files that CMake writes for unity builds and precompiled headers."""
    if "CMakeFiles" not in file.parts:
        return [file]
    return [Path(name) for name in re.findall(r'#include "(.+)"', file.read_text())]


def units(build: Path, pattern: str) -> list[tuple[Command, list[Path]]]:
    groups: dict[tuple[Command, str], list[Path]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = without_files(entry["command"])
        target = re.findall(r"CMakeFiles/([^/]+)\.dir/", entry["command"])[-1:]
        for source in sources_in(Path(entry["file"])):
            if re.search(pattern, str(source)):
                alone = USING_DECLARATION.search(source.read_text())
                groups[command, str(source if alone else target)].append(source)
    return [(command, sources) for (command, _), sources in groups.items()]


def run_tidy(command: Command, sources: list[Path], checks: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        unit = sources[0]
        if len(sources) > 1:
            unit = Path(folder, f"unit{unit.suffix}")
            unit.write_text("".join(f'#include "{source}"\n' for source in sources))
        entry = {"directory": folder, "file": str(unit), "arguments": [*command, "-c", str(unit)]}
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]))
        words = [*TIDY, f"--checks={checks}", "-p", folder, str(unit)]
        result = subprocess.run(words, capture_output=True, text=True)
    if result.returncode == 0:
        return ""
    return result.stdout or result.stderr or f"clang-tidy failed on {sources}\n"


def findings(command: Command, sources: list[Path], suspect: bool = True) -> str:
    """Sources that are `suspect` of clashing are first only parsed, which is far quicker."""
    if len(sources) == 1:
        return run_tidy(command, sources, ALL_CHECKS)
    output = run_tidy(command, sources, PARSE_ONLY if suspect else ALL_CHECKS)
    broken = set(map(Path, COMPILE_ERROR.findall(output)))
    if not broken:
        return findings(command, sources, suspect=False) if suspect else output
    apart = [source for source in sources[1:] if source in broken]
    if not apart:
        middle = len(sources) // 2
        return findings(command, sources[:middle]) + findings(command, sources[middle:])
    rest = [source for source in sources if source not in apart]
    return findings(command, rest, suspect=False) + findings(command, apart)


def main(build: str, pattern: str = "") -> str:
    largest_first = sorted(units(Path(build), pattern), key=lambda unit: -len(unit[1]))
    if not largest_first:
        return f"no source of {build} matches '{pattern}'"
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return "".join(pool.map(lambda unit: findings(*unit), largest_first))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) or 0)
