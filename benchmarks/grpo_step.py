"""A whole GRPO step, beside TRL's stock trainer on the same model, prompts and lengths.

python benchmarks/grpo_step.py [--json] [--tokens 304] [--skipping]

Both write every rollout to its full length, and train on every group. Each of TRL's settings takes
a trial step on one prompt, and the fastest is the one compared.
"""

import argparse
import json
from dataclasses import replace
from itertools import count
from unittest.mock import patch

from datasets import Dataset
from public_data import DATA, require
from timed_training import NATIVE, PRECISIONS, stock_arguments, timed
from trl import GRPOConfig, GRPOTrainer

from mixgrm import read_examples, train_grpo
from mixgrm.training.questions import draw_batches
from mixgrm.training.student import Student
from mixgrm.training.trainers import writing

ROLLOUTS = 8


def pairs(args):
    """Those whose prompts are nearest in length to the one asked for."""
    student = Student(args.model, 12_288)
    files = ["llmbar/Natural/dataset.json", "judgebench/gpt.jsonl"]
    examples = [example for name in files for example in read_examples(require(DATA / name))]
    lengths = {one: len(student.prompt_ids(student.prompt(one.pair))) for one in examples}
    examples.sort(key=lambda one: abs(lengths[one] - args.prompt_tokens))
    return student, examples[: args.prompts * (args.steps + 1)]


def ours(folder, args, unanimous_share=1):
    sample, scored, numbers = writing.sample, writing.scored, count()

    def to_full_length(model, prompts, draws, temperature, stop_ids, budget):
        return sample(model, prompts, draws, temperature, (), budget)

    def half_unanimous(*arguments):
        group, rollout = divmod(next(numbers), ROLLOUTS)
        return replace(scored(*arguments), reward=1 - 2 * (group % 2 * rollout % 2))

    with patch.multiple(writing, sample=to_full_length, scored=half_unanimous):
        train_grpo(
            pairs(args)[1],
            args.model,
            folder,
            steps=args.steps + 1,
            batch_size=args.prompts,
            max_tokens=args.tokens,
            unanimous_share=unanimous_share,
            held_out_share=0,
        )


def stock(folder, args, weights, autocast, micro_batch):
    student, examples = pairs(args)
    batches = draw_batches(examples, args.steps + 1, args.prompts, 0)
    asked = [student.prompt(example.pair)[0].content for batch in batches for example in batch]
    config = GRPOConfig(
        **stock_arguments(folder, weights, autocast, args.steps + 1),
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=args.prompts * ROLLOUTS // micro_batch,
        num_generations=ROLLOUTS,
        max_completion_length=args.tokens,
        generation_kwargs={"min_new_tokens": args.tokens},
        temperature=0.8,
        beta=0.001,
        loss_type="grpo",
        shuffle_dataset=False,
    )
    rows = Dataset.from_dict({"prompt": [[{"role": "user", "content": text}] for text in asked]})

    def reward(completions, **_):
        return [1 - 2 * (number % 2) for number in range(len(completions))]

    GRPOTrainer(str(student.checkpoint.folder), reward, config, rows).train()


def compare(args):
    settings = [
        (*PRECISIONS[name], size) for name in args.precisions for size in args.micro_batches
    ]
    trial = argparse.Namespace(**vars(args) | {"steps": 1, "prompts": 1})
    tried = {one: timed(stock, trial, *one) for one in settings if len(settings) > 1}
    fastest = min(tried, key=lambda one: tried[one]["seconds"], default=settings[0])
    theirs = timed(stock, args, *fastest)
    mine = timed(ours, args)
    return {
        "speedup": round(theirs["seconds"] / mine["seconds"], 2),
        "memory_ratio": round(mine["gib"] / theirs["gib"], 2),
        "mixgrm": mine,
        "trl": theirs | {"settings": _named(fastest)},
        "trl_trials": {_named(one): found for one, found in tried.items()},
    }


def skipping(args):
    """Against our own exact objective, with every second group scripted to be unanimous."""
    found = {share: timed(ours, args, share) for share in (1, 0.125, 0)}
    exact = sum(found[1]["each"])
    return {
        share: one | {"gain": round(exact / sum(one["each"]), 2)} for share, one in found.items()
    }


def _named(setting):
    weights, autocast, size = setting
    return f"{weights} weights{', autocast' * autocast}, micro-batch {size}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompts", type=int, default=2, help="in a step")
    parser.add_argument("--prompt-tokens", type=int, default=500)
    parser.add_argument("--tokens", type=int, default=64, help="in a rollout")
    parser.add_argument("--steps", type=int, default=3, help="timed, after one to warm up")
    parser.add_argument("--micro-batches", type=int, nargs="+", default=[1, 8], help="for TRL")
    parser.add_argument("--precisions", nargs="+", default=NATIVE, choices=PRECISIONS)
    parser.add_argument("--skipping", action="store_true", help=skipping.__doc__)
    parser.add_argument("--json", action="store_true", help="one line")
    args = parser.parse_args()
    print(
        json.dumps((skipping if args.skipping else compare)(args), indent=None if args.json else 2)
    )


if __name__ == "__main__":
    main()
