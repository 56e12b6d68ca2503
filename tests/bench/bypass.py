"""Takes cuguard out of a running process and puts it back.

Two Python processes differ by a few percent whatever is loaded into them. One process, timed with
and without the hooks, does not.
"""

import ctypes
import itertools
import re
from contextlib import contextmanager
from pathlib import Path

TABLE = Path(__file__).parents[2] / "interpose/entry_points.def"
SUFFIXES = list(itertools.product(("", "_v2", "_v3"), ("", "_ptsz", "_ptds")))


def functions_behind_hooks():
    process = ctypes.CDLL(None)
    process.dlvsym.restype = ctypes.c_void_p
    dlsym = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
    # A lookup by version finds the C library's dlsym, since an interposer's has none.
    guarded, bare = dlsym(("dlsym", process)), dlsym(process.dlvsym(None, b"dlsym", b"GLIBC_2.34"))
    driver = ctypes.CDLL("libcuda.so.1")._handle
    names = set(re.findall(r"\((cu\w+),", TABLE.read_text()))
    symbols = [(name + version + form).encode() for name in names for version, form in SUFFIXES]
    pairs = [(guarded(driver, symbol), bare(driver, symbol)) for symbol in symbols]
    return {hook: function for hook, function in pairs if function and hook != function}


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
