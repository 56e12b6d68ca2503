"""Takes cuguard out of a running process and puts it back.

Two Python processes differ by a few percent whatever is loaded into them. One process, timed with
and without the hooks, does not.
"""

import ctypes
import itertools
import mmap
import subprocess
from contextlib import contextmanager
from pathlib import Path


def place_of(library):
    """A handle points to a link_map, which begins with the base address and the path."""
    base = ctypes.c_size_t.from_address(library._handle).value
    return base, ctypes.c_char_p.from_address(library._handle + 8).value


def functions_behind_hooks():
    """cuguard rewrites the driver's symbol table in memory, so this reads the one in its file."""
    driver = ctypes.CDLL("libcuda.so.1")
    base, path = place_of(driver)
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

    def add_pytorch_allocator(self):
        """Also swaps the import through which PyTorch's allocator tells of its blocks."""
        name = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
        base, path = place_of(ctypes.CDLL("libc10_cuda.so"))
        listing = subprocess.check_output(["readelf", "-rW", path], text=True)
        [slot] = [base + int(line.split()[0], 16) for line in listing.splitlines() if name in line]
        page = ctypes.c_void_p(slot & -mmap.PAGESIZE)
        ctypes.CDLL(None).mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
        words = (ctypes.c_uint64 * 1).from_address(slot)
        function = ctypes.cast(ctypes.CDLL("libc10.so")[name], ctypes.c_void_p).value
        if self:
            self.slots.append((words, 0, words[0], function))
        return self

    def __bool__(self):
        return bool(self.slots)

    @contextmanager
    def open(self):
        for words, index, _, function in self.slots:
            words[index] = function
        yield
        for words, index, hook, _ in self.slots:
            words[index] = hook
