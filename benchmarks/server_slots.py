"""How busy `mixgrm judge` and `mixgrm synth` keep a server's slots when reply times vary.

The server is scripted. Its reply times are log-normal, so a few take ten times the median.
Busy time is measured at the server, from the first request to the last reply.

    python benchmarks/server_slots.py [--json] [--pairs N] [--concurrency N]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scripted import ScriptedServer, teacher

JOBS = {"judge": ["judge"], "routed": ["judge", "--style", "routed"], "synth": ["synth"]}


def busy_share(job, args, seed):
    rng = random.Random(seed)

    def script(call):
        time.sleep(args.median_seconds * rng.lognormvariate(0, 0.8))
        return teacher(call)

    rows = (
        {
            "prompt": f"{['Greet', 'Find the sum'][i // 6 % 2]} {i // 6}.",
            "response_a": f"good {i}",
            "response_b": "poor",
        }
        for i in range(args.pairs)
    )
    with ScriptedServer(script) as server, tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("mixgrm"), *JOBS[job], "-"]
        command += ["--model", "scripted", "--base-url", server.url, "--cache-dir", folder]
        command += ["--concurrency", str(args.concurrency)]
        lines = "\n".join(map(json.dumps, rows))
        subprocess.run(command, input=lines, text=True, capture_output=True, check=True)
    span = max(call.ended for call in server.calls) - min(call.started for call in server.calls)
    return sum(call.ended - call.started for call in server.calls) / (span * args.concurrency)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1500)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--median-seconds", type=float, default=0.2)
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true", help="print one line")
    args = parser.parse_args()
    shares = {
        job: sorted(round(busy_share(job, args, seed), 3) for seed in range(args.rounds))
        for job in args.jobs
    }
    result = {"busy": shares, "pairs": args.pairs, "concurrency": args.concurrency}
    print(json.dumps(result, indent=None if args.json else 2))


if __name__ == "__main__":
    main()
