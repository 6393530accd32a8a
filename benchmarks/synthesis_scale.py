"""`mixgrm synth` against a scripted teacher: its time and peak memory as the input grows.

python benchmarks/synthesis_scale.py [--json] [--sizes N ...]
"""

import argparse
import json
import sys
import tempfile
from collections import deque
from pathlib import Path

from timed_command import timed_command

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
        command = ["synth", "pairs.jsonl", "-o", "sft.jsonl"]
        command += ["--model", "scripted", "--base-url", server.url, "--cache-dir", "cache"]
        result = {"examples": size}
        for run in ("first", "cached"):
            found = timed_command(folder, *command)
            result |= {f"{run}_seconds": found["seconds"], f"{run}_peak_mb": found["mb"]}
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
