"""The reward for a single rollout: how it fares against a reference response."""

from typing import Any

from mixgrm.core.errors import EngineError, InputError
from mixgrm.rewards.adapter import RewardAdapter

_SIGNS = {"a": 1.0, "b": -1.0}


class ReferenceReward(RewardAdapter):
    """For trainers that send one rollout at a time, and have no way to say "no reward"."""

    async def score(self, prompt: Any, response: str, reference: Any) -> dict[str, float]:
        """`score` is from -1 to 1. Every rollout gets the same keys, as the trainers need.

        One that gets no verdict has the lowest score and `failed`, so it is never reinforced. A
        request that fails says nothing of the rollout, and raises.
        """
        if not (reference.strip() if isinstance(reference, str) else reference):
            raise InputError("The row has no reference response to compare a rollout with.")
        decision = await self.judge.acompare(prompt, response, reference)
        self.guard.count(decision.reason and (decision.detail or decision.reason))
        if decision.reason == "request failed":
            raise EngineError(f"The judge could not be asked: {decision.detail}")
        score = -1.0 if decision.reason else _SIGNS.get(decision.outcome, 0.0)
        if decision.outcome in _SIGNS and decision.p_a is not None:
            score = 2 * decision.p_a - 1
        return {
            "score": score,
            "acc": float(decision.outcome == "a"),
            "undecided": float(decision.outcome in ("tie", "unsure")),
            "failed": float(decision.outcome == "failed"),
        }
