"""Trains a policy on chosen and rejected responses."""

import math
from collections import Counter
from typing import Any

from mixgrm.core.paths import PathLike
from mixgrm.data.examples import BadRow
from mixgrm.data.messages import as_messages
from mixgrm.data.sources import Rows, checked_examples
from mixgrm.training.questions import require_rows
from mixgrm.training.runs import Trained, begin
from mixgrm.training.settings import DpoSettings


def train_dpo(data: Rows, model: PathLike, output: PathLike, **settings: Any) -> Trained:
    """`data` is what `dpo-pairs` writes, or any labelled pairs. Settings are `train dpo`'s."""
    chosen = DpoSettings.checked(**settings)
    run = begin(chosen, model, output, judge=False)
    student = run.student
    kept, left_out, longest = [], Counter[str](), 0
    for example in checked_examples(data):
        if isinstance(example, BadRow):
            left_out["bad rows"] += 1
            continue
        pair = example.pair if example.label == "a" else example.pair.swapped()
        prompt = as_messages(pair.conversation)
        better, worse = ([{"role": "assistant", "content": text}] for text in pair.texts[:2])
        if example.label not in ("a", "b") or better == worse:
            left_out["tied" if example.label else "unlabelled"] += 1
        elif (
            size := max(student.length_of(prompt + one) for one in (better, worse))
        ) > student.max_length:
            left_out[f"longer than {student.max_length:,} tokens"] += 1
        else:
            kept.append({"prompt": prompt, "chosen": better, "rejected": worse})
            longest = max(longest, size)
    require_rows(len(kept), left_out)
    steps = math.ceil(len(kept) / chosen.batch_size) * chosen.epochs
    run.plan("dpo", kept, left_out, steps)

    from mixgrm.training.trainers.dpo import dpo_trainer
    from mixgrm.training.trainers.fitting import fit

    return fit(run, lambda setup: dpo_trainer(setup, kept, longest))
