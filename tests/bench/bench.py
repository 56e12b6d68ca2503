"""Measures what cuguard adds, beside an empty CUPTI callback and compute-sanitizer.

Each table gives the bare time and what each tool adds to it, as a median ± half the distance
between the quartiles. "no stacks" is cuguard with CUGUARD_NUM_CALLERS=0. The tools take turns,
a few milliseconds each. What cuguard adds is the difference between hooked and direct calls in one
process. Through the runtime API, and for the other tools, it is the
difference from a bare process.

The exit status is 1 when a part could not be measured; a missed target does not change it.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import parts
from lab import Lab

ROOT = Path(__file__).resolve().parents[2]
PARTS = {part.__name__.replace("_", "-"): part for part in parts.ANY_DRIVER + parts.GPU_ONLY}


def describe_gpu():
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    result = subprocess.run(query, capture_output=True, text=True)
    return result.stdout.strip() if result.returncode == 0 else ""


def parse_options():
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument(
        "--driver", choices=["real", "fake"], help="default: real if there is a GPU"
    )
    parser.add_argument(
        "--rounds", type=int, default=15, help="turns that each tool takes at a row"
    )
    parser.add_argument("--no-build", action="store_true", help="use the binaries that are there")
    parser.add_argument("--build-dir", type=Path, help="instead of build/; implies --no-build")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main():
    options = parse_options()
    gpu = describe_gpu()
    real = options.driver == "real" or (options.driver is None and bool(gpu))
    if not (options.no_build or options.build_dir):
        subprocess.run([ROOT / "scripts/build", "all", "bench"], check=True)
    lab = Lab((options.build_dir or ROOT / "build").resolve(), real, options.rounds)
    if not (lab.build / "libcuguard.so").exists():
        return f"bench: {lab.build} holds no libcuguard.so"
    print(gpu if real else "fake driver", f"{os.cpu_count()} CPUs", *lab.tools, sep="; ")

    targets, seconds = [], []
    usual = [name for name, part in PARTS.items() if real or part not in parts.GPU_ONLY]
    for name in options.parts or usual:
        began = time.monotonic()
        try:
            for target in PARTS[name](lab):
                targets.append(target)
        except KeyboardInterrupt:
            lab.complain(f"interrupted in part '{name}'")
            break
        except Exception as error:  # one broken part must not cost the others' results
            lab.complain(f"part '{name}' stopped: {error!r}")
        seconds.append(f"{name} {time.monotonic() - began:.0f}")

    print("", *sorted(targets, key=lambda target: not target.met), sep="\n")
    print(f"\n{sum(target.met for target in targets)} of {len(targets)} targets met")
    print("seconds taken:", ", ".join(seconds))
    return 1 if lab.complaints else 0


sys.exit(main())
