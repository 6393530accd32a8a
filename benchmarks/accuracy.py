"""How often the judge is right on public pairs that its prompts were not developed on.

python benchmarks/accuracy.py [--styles routed plain vote] [--sets llmbar gsm8k] [--json]

Each later style is compared with the first. The vote gets as many rationales as it takes to write
the first style's number of tokens.
"""

import argparse
import json
import random
import time
from collections import Counter
from itertools import groupby, islice

from public_data import DATA, require

from mixgrm import Judge, read_examples
from mixgrm.evaluation.comparison import paired_test
from mixgrm.evaluation.intervals import Point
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
    tally, styles, tokens, points = Tally(), Counter(), 0, []
    start = time.perf_counter()
    for example, decision in judge.decide_all(examples):
        tally.add(example, decision)
        credit = 0.5 if decision.outcome in ("tie", "unsure") else decision.outcome == example.label
        points.append(Point(credit, example.pair.conversation))
        styles[decision.style] += 1
        tokens += decision.completion_tokens
    return points, {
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
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--json", action="store_true", help="one line for each run")
    args = parser.parse_args()
    first = {}
    for style in args.styles:
        for name in args.sets:
            examples, settings = SETS[name](), {"style": style, "concurrency": args.concurrency}
            if style == "vote" and name in first:
                with Judge(args.model, style="vote", votes=1) as judge:
                    one_vote = measure(judge, examples[:10])[1]["tokens_written_per_pair"]
                settings["votes"] = max(round(first[name][1] / one_vote), 1)
            with Judge(args.model, **settings) as judge:
                points, result = measure(judge, examples)
            reference, _ = first.setdefault(name, (points, result["tokens_written_per_pair"]))
            if reference is not points:
                lead, interval, p_value = paired_test(points, reference)
                result["less_the_first"] = [round(one, 1) for one in (lead, *interval)]
                result["p_value"] = round(p_value, 4)
            result = {"set": name, **settings, **result}
            print(json.dumps(result, indent=None if args.json else 2), flush=True)


if __name__ == "__main__":
    main()
