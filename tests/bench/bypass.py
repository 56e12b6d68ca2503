"""Takes cuguard out of a running process and puts it back.

Two Python processes differ by a few percent whatever is loaded into them. One process, timed with
and without the hooks, does not.
"""

import ctypes
import itertools
import subprocess
from contextlib import contextmanager
from pathlib import Path


def functions_behind_hooks():
    """cuguard rewrites the driver's symbol table in memory, so this reads the one in its file."""
    driver = ctypes.CDLL("libcuda.so.1")
    # A handle points to a link_map, which begins with the base address and the path.
    base = ctypes.c_size_t.from_address(driver._handle).value
    path = ctypes.c_char_p.from_address(driver._handle + 8).value
    listing = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
    pairs = [
        (ctypes.cast(driver[name], ctypes.c_void_p).value, base + int(offset, 16))
        for offset, kind, name in map(str.split, listing.splitlines())
        if kind == "T" and name.startswith("cu")
    ]
    return {hook: function for hook, function in pairs if hook != function}


def variables_of(library):
    """The words of a library's data, and of the unnamed mapping that continues it."""
    mappings = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    for previous, mapping in itertools.pairwise(mappings):
        begin, end = (int(address, 16) for address in mapping[0].split("-"))
        named = mapping if len(mapping) > 5 else previous
        if mapping[1] == "rw-p" and library in named[-1]:
            yield (ctypes.c_uint64 * ((end - begin) // 8)).from_address(begin)


class Bypass:
    """Swaps the driver functions that a library has looked up. False if it holds no hook."""

    def __init__(self, library):
        functions = functions_behind_hooks()
        self.slots = [
            (words, index, word, functions[word])
            for words in (variables_of(library) if functions else ())
            for index, word in enumerate(words)
            if word in functions
        ]

    def __bool__(self):
        return bool(self.slots)

    @contextmanager
    def open(self):
        for words, index, _, function in self.slots:
            words[index] = function
        yield
        for words, index, hook, _ in self.slots:
            words[index] = hook
