"""Tells test_memory.py where a job's correct part ends and its planted mistake begins."""

import gc
import os


def correct_part_is_over():
    gc.collect()  # or a dead cycle could keep alive what the mistake is meant to free
    log = os.environ.get("CUGUARD_LOG_FILE", "")
    size = os.path.getsize(log) if os.path.exists(log) else 0
    print(f"correct part logged {size} bytes\n", end="", flush=True)
