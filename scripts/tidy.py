"""Runs clang-tidy on the sources of a configured build, a folder at a time.

Nearly all of clang-tidy's time goes into the libraries' headers, so the sources of a folder are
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
    "--checks=-bugprone-suspicious-include",
    "--extra-arg=-ferror-limit=0",
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-Wno-unused-command-line-argument",
    "--extra-arg=-Wno-shadow",
]
COMPILE_ERROR = re.compile(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-", re.MULTILINE)
# misc-unused-using-decls looks only at the main file.
USING_DECLARATION = re.compile(r"^\s*using [\w:]+;", re.MULTILINE)

Command = tuple[str, ...]


def without_files(command: str) -> Command:
    """Leaves out the source, the object, and the header that GCC has precompiled."""
    words = shlex.split(command)
    dropped = {i for i, word in enumerate(words) if word in ("-c", "-o")}
    dropped |= {i - 1 for i, word in enumerate(words) if word.endswith("cmake_pch.hxx")}
    return tuple(word for i, word in enumerate(words) if not dropped & {i, i - 1})


def sources_in(file: Path) -> list[Path]:
    """Looks through the files that CMake writes for unity builds and precompiled headers."""
    if "CMakeFiles" not in file.parts:
        return [file]
    return [Path(name) for name in re.findall(r'#include "(.+)"', file.read_text())]


def units(build: Path, pattern: str) -> list[tuple[Command, list[Path]]]:
    groups: dict[tuple[Command, Path, str], list[Path]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for source in sources_in(Path(entry["file"])):
            if re.search(pattern, str(source)):
                place = source if USING_DECLARATION.search(source.read_text()) else source.parent
                groups[without_files(entry["command"]), place, source.suffix].append(source)
    return [(key[0], sources) for key, sources in groups.items()]


def findings(command: Command, sources: list[Path]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        unit = sources[0]
        if len(sources) > 1:
            unit = Path(folder, f"unit{unit.suffix}")
            unit.write_text("".join(f'#include "{source}"\n' for source in sources))
        entry = {"directory": folder, "file": str(unit), "arguments": [*command, "-c", str(unit)]}
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]))
        result = subprocess.run([*TIDY, "-p", folder, str(unit)], capture_output=True, text=True)
    if result.returncode == 0:
        return ""

    broken = set(map(Path, COMPILE_ERROR.findall(result.stdout)))
    if not broken or len(sources) == 1:
        return result.stdout or result.stderr or f"clang-tidy failed on {sources}\n"
    apart = [source for source in sources[1:] if source in broken] or sources[len(sources) // 2 :]
    rest = [source for source in sources if source not in apart]
    return findings(command, rest) + findings(command, apart)


def main(build: str, pattern: str = "") -> str:
    largest_first = sorted(units(Path(build), pattern), key=lambda unit: -len(unit[1]))
    if not largest_first:
        return f"no source of {build} matches '{pattern}'"
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return "".join(pool.map(lambda unit: findings(*unit), largest_first))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) or 0)
