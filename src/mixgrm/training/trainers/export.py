"""Saves a whole model that any engine can load, from weights or from an adapter."""

from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, GenerationConfig
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from mixgrm.training.student import Student


def export(
    student: Student, weights: Path, adapter: Path | None, dtype: torch.dtype, folder: Path
) -> None:
    # One process does this alone, so the weights must not be spread over the others as they load.
    unset_hf_deepspeed_config()
    model: Any = AutoModelForCausalLM.from_pretrained(
        weights, dtype=torch.float32 if adapter else dtype
    )
    if adapter:
        model = PeftModel.from_pretrained(model, adapter, torch_device="cpu").merge_and_unload()
        if dtype == torch.bfloat16:
            round_at_random(model)
    tokenizer = student.chat.tokenizer
    stops = sorted(student.chat.stop_ids, key=lambda token: (token != student.stop_id, token))
    model.generation_config = GenerationConfig(
        eos_token_id=stops, pad_token_id=tokenizer.pad_token_id
    )
    model.config.use_cache = True  # The trainer turns it off.
    model.to(dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def round_at_random(model: Any) -> None:
    """To bfloat16, without bias. Rounding to the nearest would undo every small change."""
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        bits = weight.data.view(torch.int32)
        bits += torch.randint(1 << 16, bits.shape, generator=generator, dtype=torch.int32)
        bits &= -(1 << 16)
