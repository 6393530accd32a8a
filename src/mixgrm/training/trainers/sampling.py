"""Samples rollouts from the model in training, with one copy of each prompt's keys and values."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from mixgrm.training.packing import pack
from mixgrm.training.trainers.attention import TreeAttention

_GROWTH = 64
"""Tokens by which the rollouts' cache grows, since most end long before the cap."""


@torch.no_grad()
def sample(
    model: Any,
    prompts: Sequence[list[int]],
    draws: Tensor,
    temperature: float,
    stop_ids: Collection[int],
    budget: int,
) -> list[list[list[int]]]:
    """`draws` is [prompts, rollouts, tokens] of uniform numbers, which decide every token.

    So a rollout does not depend on the process that samples it, or on the others in its batch.
    """
    _, per_prompt, max_tokens = draws.shape
    draws = draws.flatten(0, 1).to(model.device)
    cache = _Cache(prompts, per_prompt, model.device)
    logits = _read_prompts(model, prompts, cache, budget).repeat_interleave(per_prompt, 0)
    written: list[list[int]] = [[] for _ in draws]
    ended: set[int] = set()
    for step in range(max_tokens):
        tokens = _choose(logits, draws[cache.rows, step], temperature)
        rows = cache.rows.tolist()
        for row, token in zip(rows, tokens.tolist(), strict=True):
            if row not in ended:
                written[row].append(token)
                ended |= {row} if token in stop_ids else set()
        going = [index for index, row in enumerate(rows) if row not in ended]
        if not going or step + 1 == max_tokens:
            break
        # Dropping rows copies the cache, so wait for a few.
        if len(going) <= 0.85 * len(rows):
            cache.keep(going)
            tokens = tokens[going]
        logits = model(
            input_ids=tokens[:, None], position_ids=cache.advance(), use_cache=False, shared=cache
        ).logits[:, 0]
    return [written[start : start + per_prompt] for start in range(0, len(written), per_prompt)]


def _choose(logits: Tensor, draws: Tensor, temperature: float) -> Tensor:
    if not temperature:
        return logits.argmax(-1)
    below = (logits.float() / temperature).softmax(-1).cumsum(-1)
    chosen = torch.searchsorted(below, draws[:, None] * below[:, -1:], right=True)
    return chosen[:, 0].clamp(max=logits.size(-1) - 1)


def _read_prompts(model: Any, prompts: Sequence[list[int]], cache: "_Cache", budget: int) -> Tensor:
    logits: dict[int, Tensor] = {}
    for indices in pack(range(len(prompts)), prompts.__getitem__, budget):
        reading = _Reading(cache, {index: prompts[index] for index in indices}, model.device)
        ends = torch.tensor([path[-1] for path in reading.tree.paths], device=model.device)
        found = model(**reading.inputs(), shared=reading, logits_to_keep=ends).logits[0]
        logits |= dict(zip(indices, found, strict=True))
    return torch.stack([logits[index] for index in range(len(prompts))])


class _Reading(TreeAttention):
    def __init__(
        self, cache: "_Cache", prompts: dict[int, list[int]], device: torch.device
    ) -> None:
        super().__init__(list(prompts.values()), device)
        self._cache = cache
        paths = (torch.tensor(path, device=device) for path in self.tree.paths)
        self._path_of = dict(zip(prompts, paths, strict=True))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        both = torch.cat([key, value])
        for index, path in self._path_of.items():
            self._cache.store_prompt(layer, index, both[:, :, path])
        return super().attend(layer, query, key, value, scale)


class _Cache:
    """Each layer's tensors are [keys and values, prompts or rows, heads, tokens, size]."""

    def __init__(self, prompts: Sequence[list[int]], per_prompt: int, device: torch.device) -> None:
        self.rows = torch.arange(len(prompts) * per_prompt, device=device)
        self._per_prompt = per_prompt
        self._lengths = torch.tensor(list(map(len, prompts)), device=device)
        beyond = torch.arange(max(map(len, prompts)), device=device) >= self._lengths[:, None]
        self._padding = torch.where(beyond, -torch.inf, 0)[:, None, None]
        self._prompts: dict[int, Tensor] = {}
        self._own: dict[int, Tensor] = {}
        self._written = 0

    def store_prompt(self, layer: int, index: int, both: Tensor) -> None:
        if layer not in self._prompts:
            _, heads, _, size = both.shape
            # On a CPU, bfloat16 compiles a kernel for each new length.
            dtype = torch.float32 if both.is_cpu else both.dtype
            shape = (2, len(self._lengths), heads, self._padding.size(-1), size)
            self._prompts[layer] = both.new_zeros(shape, dtype=dtype)
            self._own[layer] = both.new_zeros((2, len(self.rows), heads, 0, size), dtype=dtype)
        self._prompts[layer][:, index, :, : both.size(2)] = both

    def keep(self, indices: list[int]) -> None:
        self.rows = self.rows[indices]
        for layer, own in self._own.items():
            self._own[layer] = own[:, indices]

    def advance(self) -> Tensor:
        """Makes room for one more token in each row, and gives their positions."""
        if self._written % _GROWTH == 0:
            for layer, own in self._own.items():
                self._own[layer] = pad(own, (0, 0, 0, _GROWTH))
        self._written += 1
        return self._lengths[self.rows // self._per_prompt, None] + self._written - 1

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        own = self._own[layer][:, :, :, : self._written]
        own[0, :, :, -1:], own[1, :, :, -1:] = key, value
        # [rows, key heads, queries of each, size]
        queries = (query.to(own.dtype) * scale).reshape(len(query), key.size(1), -1, key.size(-1))
        with torch.autocast(query.device.type, enabled=False):
            scores = self._from_groups(
                self._to_groups(queries) @ self._prompts[layer][0].mT + self._padding
            )
            weights = torch.cat([scores, queries @ own[0].mT], -1).softmax(-1).to(own.dtype)
            on_prompt, on_own = weights.tensor_split([scores.size(-1)], -1)
            output = self._from_groups(self._to_groups(on_prompt) @ self._prompts[layer][1])
            return (output + on_own @ own[1]).reshape(query.shape).to(query.dtype)

    def _to_groups(self, by_row: Tensor) -> Tensor:
        """A prompt's rollouts side by side, so that one product reads its keys for them all."""
        every = len(self._lengths) * self._per_prompt
        if len(by_row) < every:
            by_row = by_row.new_zeros(every, *by_row.shape[1:]).index_copy_(0, self.rows, by_row)
        return torch.unflatten(by_row, 0, (-1, self._per_prompt)).transpose(1, 2).flatten(2, 3)

    def _from_groups(self, by_prompt: Tensor) -> Tensor:
        by_row = torch.unflatten(by_prompt, 2, (self._per_prompt, -1)).transpose(1, 2).flatten(0, 1)
        return by_row if len(by_row) == len(self.rows) else by_row[self.rows]
