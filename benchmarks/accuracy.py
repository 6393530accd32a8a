"""How often the judge is right on public pairs that its prompts were not developed on.

python benchmarks/accuracy.py [--styles routed plain] [--sets llmbar gsm8k] [--json]
"""

import argparse
import json
import random
import time
from collections import Counter
from itertools import groupby, islice

from public_data import DATA, require

from mixgrm import Judge, read_examples
from mixgrm.evaluation.tally import Tally


def llmbar():
    return list(read_examples(require(DATA / "llmbar/Natural/dataset.json")))


def gsm8k():
    """One right and one wrong solution for each of the first 100 problems that have both."""
    rng = random.Random(0)
    pairs = read_examples(require(DATA / "gsm8k/example_model_solutions.jsonl"))
    problems = groupby(pairs, key=lambda example: example.pair.conversation)
    drawn = [rng.choice(list(group)) for _, group in islice(problems, 100)]
    return [example.swapped() if rng.random() < 0.5 else example for example in drawn]


SETS = {"llmbar": llmbar, "gsm8k": gsm8k}


def measure(judge, examples):
    tally, styles, tokens = Tally(), Counter(), 0
    start = time.perf_counter()
    for example, decision in judge.decide_all(examples):
        tally.add(example, decision)
        styles[decision.style] += 1
        tokens += decision.completion_tokens
    return {
        "pairs": len(examples),
        "accuracy": round(tally.with_halves.mean, 3),
        "interval": [round(end, 3) for end in tally.with_halves.interval()],
        "right": tally.decided.total,
        "outcomes": tally.outcomes,
        "consistency": round(tally.consistency.mean, 3),
        "styles": styles,
        "tokens_written_per_pair": round(tokens / len(examples)),
        "seconds": round(time.perf_counter() - start),
        "cached_calls": judge.usage.cached_calls,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--styles", nargs="+", default=["routed", "plain"])
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS)
    parser.add_argument("--json", action="store_true", help="one line for each run")
    args = parser.parse_args()
    for style in args.styles:
        for name in args.sets:
            with Judge(args.model, style=style) as judge:
                result = {"set": name, "style": style, **measure(judge, SETS[name]())}
            print(json.dumps(result, indent=None if args.json else 2), flush=True)


if __name__ == "__main__":
    main()
