"""Lays sequences out in one row, in which any start that they share is written once.

A group's rollouts share their prompt, and all prompts share the judge's instructions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True, eq=False)
class Continuation:
    prompt: list[int]
    completion: list[int]

    @property
    def inputs(self) -> list[int]:
        """The last token is predicted but never read."""
        return self.prompt + self.completion[:-1]


class Tree:
    def __init__(self, sequences: Sequence[list[int]]) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = [[]] * len(sequences)
        """Where in the row each sequence's tokens are."""
        self.branches: list[tuple[int, list[int]]] = []
        """Along the row: how many tokens a sequence adds, and its path."""
        previous: list[int] = []
        path: list[int] = []
        # In sorted order, no earlier sequence shares more with one than its neighbour does.
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            sequence, start = sequences[index], len(self.tokens)
            shared = _shared(previous, sequence)
            self.tokens += sequence[shared:]
            self.positions += range(shared, len(sequence))
            path = self.paths[index] = [*path[:shared], *range(start, len(self.tokens))]
            previous = sequence
            if shared < len(sequence):
                self.branches.append((len(sequence) - shared, path))


def pack(
    items: Sequence[Item], tokens_of: Callable[[Item], list[int]], budget: int
) -> list[list[Item]]:
    """Each pack's tree holds at most `budget` tokens, unless a single sequence is longer."""
    packs: list[list[Item]] = []
    previous: list[int] = []
    size = 0
    for item in sorted(items, key=tokens_of):
        tokens = tokens_of(item)
        size += len(tokens) - _shared(previous, tokens)
        if size > budget or not packs:
            packs.append([])
            size = len(tokens)
        packs[-1].append(item)
        previous = tokens
    return packs


def pack_groups(groups: Sequence[Sequence[Continuation]], budget: int) -> list[list[Continuation]]:
    """A group is split, and its prompt read twice, only if it is over the budget by itself."""
    packs: list[list[Continuation]] = []
    size = 0
    for group in groups:
        for part in pack(group, lambda one: one.inputs, budget):
            if packs and budget:
                size += _size(part) - _shared(packs[-1][-1].prompt, part[0].prompt)
            if size > budget or not packs or not budget:
                packs.append([])
                size = _size(part)
            packs[-1] += part
    return packs


def deal(
    groups: Sequence[Sequence[Continuation]], hands: int
) -> list[list[Sequence[Continuation]]]:
    """Evens out the work among processes, however it fell among those that sampled it."""
    dealt: list[list[Sequence[Continuation]]] = [[] for _ in range(hands)]
    loads = [0] * hands
    for group in sorted(groups, key=_size, reverse=True):
        hand = loads.index(min(loads))
        dealt[hand].append(group)
        loads[hand] += _size(group)
    return dealt


def _size(group: Sequence[Continuation]) -> int:
    return len(group[0].prompt) + sum(len(one.completion) - 1 for one in group)


def _shared(first: list[int], second: list[int]) -> int:
    return len(commonprefix([first, second]))
