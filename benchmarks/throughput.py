"""Pairs a second against an instant server, beside a plain asyncio loop on the `openai` client.

python benchmarks/throughput.py [--pairs 5000] [--rounds 3]
python benchmarks/throughput.py --scale 100000 1000000     time and memory, first and cached
"""

import argparse
import asyncio
import json
import re
import tempfile
import time
from pathlib import Path
from statistics import median

import openai
from instant_server import free_port, instant_server, pair_rows
from timed_command import timed_command

from mixgrm import Judge


def plain_loop(url, count, transport=None):
    """What a user would write: both orders and 32 calls at once, with no cache and no records."""

    async def work(client, rows):
        for row in rows:
            a, b = row["response_a"], row["response_b"]
            for first, second in ((a, b), (b, a)):
                text = (
                    f"{row['prompt']}\n[Response A]\n{first}[End of\n[Response B]\n{second}[End of"
                )
                reply = await client.chat.completions.create(
                    model="m", messages=[{"role": "user", "content": text}]
                )
                assert re.search(r"\[\[[AB]\]\]", reply.choices[0].message.content)

    async def run():
        rows = pair_rows(count)
        async with openai.AsyncOpenAI(
            base_url=url, api_key="none", http_client=transport
        ) as client:
            await asyncio.gather(*(work(client, rows) for _ in range(32)))

    asyncio.run(run())


def plain_loop_on_aiohttp(url, count):
    plain_loop(url, count, openai.DefaultAioHttpClient())


def in_python(url, count):
    with tempfile.TemporaryDirectory() as cache, Judge("m", base_url=url, cache_dir=cache) as judge:
        decisions = zip(judge.compare_many(pair_rows(count)), pair_rows(count), strict=True)
        assert all(decision.outcome == row["label"] for decision, row in decisions)


def write_pairs(folder, count):
    with Path(folder, "pairs.jsonl").open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in pair_rows(count))


def judge_file(folder, url):
    model = ["--model", "m", "--base-url", url, "--cache-dir", "cache"]
    return timed_command(folder, "judge", "pairs.jsonl", "-o", "results.jsonl", *model)


def by_command(url, count):
    with tempfile.TemporaryDirectory() as folder:
        write_pairs(folder, count)
        judge_file(folder, url)


def side_by_side(url, count, rounds):
    rates = {way: [] for way in (plain_loop, plain_loop_on_aiohttp, in_python, by_command)}
    for _ in range(rounds):
        for way, found in rates.items():
            start = time.perf_counter()
            way(url, count)
            found.append(round(count / (time.perf_counter() - start)))
    speedup = round(median(rates[by_command]) / median(rates[plain_loop]), 2)
    return {"speedup": speedup} | {way.__name__: found for way, found in rates.items()}


def at_scale(url, count):
    with tempfile.TemporaryDirectory() as folder:
        write_pairs(folder, count)
        found = {"pairs": count, "first": judge_file(folder, url)}
        if count <= 100_000:
            found["cached"] = judge_file(folder, url)
            for name in ("score", "report"):
                found[name] = timed_command(folder, name, "results.jsonl")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=int, nargs="+", default=[])
    args, port = parser.parse_args(), free_port()
    url = f"http://127.0.0.1:{port}/v1"
    with instant_server(port):
        for count in args.scale:
            print(json.dumps(at_scale(url, count)), flush=True)
        if not args.scale:
            print(json.dumps(side_by_side(url, args.pairs, args.rounds)))


if __name__ == "__main__":
    main()
