"""Checks from the #include lines that each layer of the product uses only itself and those below.

usage: check_layers.py [CHECKOUT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top. Each folder in runtime/checks is a layer of its own, level with its siblings.
LAYERS = [
    "interpose",
    "runtime/dispatch",
    "runtime/checks/[^/]+",
    "runtime/state",
    "runtime/report",
    "runtime/driver",
    "runtime/stacks",
    "runtime/python",
    "runtime/base",
    "policy",
]
PRODUCT = ["interpose", "runtime", "policy"]
SOURCE_SUFFIXES = {".c", ".cpp", ".def", ".h", ".hpp"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def layer_of(path: str) -> tuple[int, str] | None:
    """The depth and the folder of the layer that holds this file."""
    for depth, pattern in enumerate(LAYERS):
        if match := re.match(f"({pattern})/", path):
            return depth, match[1]
    return None


def includes(root: Path, source: Path) -> Iterator[tuple[int, str]]:
    """The line and the path of each file of the checkout that the source includes."""
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        if match := INCLUDE.match(line):
            found = [path for base in (source.parent, root) if (path := base / match[1]).is_file()]
            if found:
                yield number, os.path.relpath(found[0], root)


def violations(root: Path) -> Iterator[str]:
    files = (path for folder in PRODUCT for path in (root / folder).rglob("*"))
    sources = sorted(path for path in files if path.suffix in SOURCE_SUFFIXES)
    if not sources:
        yield f"{root}: holds none of the product's sources"
    for source in sources:
        name = source.relative_to(root).as_posix()
        own = layer_of(name)
        if own is None:
            yield f"{name}: is in no layer"
            continue
        for number, header in includes(root, source):
            other = layer_of(header)
            if other is None or (other != own and other[0] <= own[0]):
                yield f"{name}:{number}: {header} is not in {own[1]} or a layer below it"


if __name__ == "__main__":
    checkout = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]
    sys.exit("\n".join(violations(checkout)) or 0)
