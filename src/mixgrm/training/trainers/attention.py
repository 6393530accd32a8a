"""Attention over a tree of tokens, through transformers' public attention interface.

Every other part of these models treats each token on its own, so a prompt that is written once is
computed once. No cache is involved, which lets it run under activation checkpointing.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

from mixgrm.training.packing import Tree

SHARED_ATTENTION = "mixgrm"
# A recurrent or convolutional layer would carry one branch into the next, so each is tested.
SHARING_ARCHITECTURES = ("llama", "qwen2", "qwen3", "mistral", "olmo2", "granite")


class Attention(Protocol):
    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """All are [batch, heads, tokens, size]; keys and values may have fewer heads."""


def can_share(config: Mapping[str, Any]) -> bool:
    windowed = config.get("sliding_window") and config.get("use_sliding_window", True)
    return config.get("model_type") in SHARING_ARCHITECTURES and not windowed


class TreeAttention:
    def __init__(self, sequences: Sequence[list[int]], device: torch.device) -> None:
        self.tree = Tree(sequences)
        self._added = [added for added, _ in self.tree.branches]
        self._lengths = [len(path) for _, path in self.tree.branches]
        self._paths = torch.tensor(
            [i for _, path in self.tree.branches for i in path], device=device
        )

    def inputs(self) -> dict[str, Any]:
        ids = torch.tensor([self.tree.tokens], device=self._paths.device)
        positions = torch.tensor([self.tree.positions], device=ids.device)
        # Without a mask, transformers would build a square one from the positions.
        mask = torch.ones_like(ids)
        return {
            "input_ids": ids,
            "position_ids": positions,
            "attention_mask": mask,
            "use_cache": False,
        }

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = (
            x.index_select(2, self._paths).split(self._lengths, 2) for x in (key, value)
        )
        branches = zip(query.split(self._added, 2), keys, values, strict=True)
        return torch.cat([_attend_to_path(*branch, scale) for branch in branches], 2)


def _attend_to_path(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    added, length = query.size(2), key.size(2)
    shared = length - added
    options: dict[str, Any] = {"scale": scale, "enable_gqa": True}
    if added < shared:
        return scaled_dot_product_attention(
            query, key, value, causal_lower_right(added, length), **options
        )
    # Blank queries cost less than a mask, which stops the CPU's kernel from skipping the future.
    square = pad(query, (0, 0, shared, 0))
    return scaled_dot_product_attention(square, key, value, is_causal=True, **options)[
        :, :, shared:
    ]


def _forward(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **more: Any
) -> Any:
    attention: Attention | None = more.pop("shared", None)
    if attention is None:
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **more)
    # Under autocast, the rotation leaves queries and keys in float32.
    query, key = query.to(value.dtype), key.to(value.dtype)
    output = attention.attend(module.layer_idx, query, key, value, more["scaling"])
    return output.transpose(1, 2), None


AttentionInterface.register(SHARED_ATTENTION, _forward)
AttentionMaskInterface.register(SHARED_ATTENTION, AttentionMaskInterface()["sdpa"])
