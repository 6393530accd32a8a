"""Runs `mixgrm` in a process of its own, as a user would."""

import os
import subprocess
import sys
import time


def timed_command(folder, *words):
    """Its seconds, start-up included, and its peak memory."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "mixgrm", *words], cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return {"seconds": round(time.perf_counter() - start, 1), "mb": round(usage.ru_maxrss / 1024)}
