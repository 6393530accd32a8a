"""`mixgrm synth` against a scripted teacher: its time and peak memory as the input grows.

python benchmarks/synthesis_scale.py [--json] [--sizes N ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scripted import ScriptedServer, teacher

FILLER = "Some ordinary words stand here. " * 20


def measure(size):
    with ScriptedServer(teacher) as server, tempfile.TemporaryDirectory() as folder:
        server.calls = deque(maxlen=1)  # Keeping them all would take gigabytes.
        with Path(folder, "pairs.jsonl").open("w") as file:
            for i in range(size):
                row = {"prompt": f"Task {i}.", "chosen": f"good {FILLER}", "rejected": FILLER}
                print(json.dumps(row | {"domain": ["preference", "correctness"][i % 2]}), file=file)
        command = [
            Path(sys.executable).with_name("mixgrm"),
            "synth",
            "pairs.jsonl",
            "-o",
            "sft.jsonl",
        ]
        command += ["--model", "scripted", "--base-url", server.url, "--cache-dir", "cache"]
        result = {"examples": size}
        for run in ("first", "cached"):
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            result[f"{run}_seconds"] = round(time.perf_counter() - start, 1)
            result[f"{run}_peak_mb"] = round(usage.ru_maxrss / 1024)
        with Path(folder, "sft.jsonl").open() as file:
            assert sum(1 for _ in file) == size
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[3_000, 30_000])
    parser.add_argument("--json", action="store_true", help="one line for each size")
    args = parser.parse_args()
    for size in args.sizes:
        print(json.dumps(measure(size), indent=None if args.json else 2), flush=True)


if __name__ == "__main__":
    main()
