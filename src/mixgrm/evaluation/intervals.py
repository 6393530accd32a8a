"""A running mean of scores from 0 to 1, with a 95% interval that allows for shared prompts."""

import math
from collections.abc import Hashable

_Z = 1.959964


class Accuracy:
    """Neighbouring scores with an equal `cluster` count as related. Memory stays constant."""

    def __init__(self) -> None:
        self.count = 0
        self.total = 0.0
        self._cluster: Hashable = None
        self._size, self._sum = 0, 0.0
        # Over clusters: size squared, size times sum, and sum squared.
        self._nn = self._ns = self._ss = 0.0
        self._squares = 0.0

    def add(self, score: float, cluster: Hashable) -> None:
        if cluster != self._cluster:
            self._cluster, self._size, self._sum = cluster, 0, 0.0
        size, total = self._size + 1, self._sum + score
        self._nn += size**2 - self._size**2
        self._ns += size * total - self._size * self._sum
        self._ss += total**2 - self._sum**2
        self._size, self._sum = size, total
        self.count += 1
        self.total += score
        self._squares += score**2

    @property
    def mean(self) -> float:
        return self.total / self.count

    def interval(self) -> tuple[float, float]:
        """Wilson's, on the sample size that is left after the clusters' design effect."""
        p = self.mean
        apart = self._squares - self.count * p**2
        clustered = self._ss - 2 * p * self._ns + p**2 * self._nn
        # With no variation to go by, assume that a cluster says no more than one score.
        effect = clustered / apart if apart > 1e-9 else self._nn / self.count
        n = self.count / max(effect, 1)
        centre = (p + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
        half = _Z * math.sqrt(p * (1 - p) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
        return max(centre - half, 0), min(centre + half, 1)
