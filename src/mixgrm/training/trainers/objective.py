"""GRPO's loss for one rollout.

Each batch is sampled and then used for one update, so the policy's ratio is 1 and is never clipped.
"""

import torch
from torch import Tensor

# TRL's cap on the correction for vLLM's rounding.
_MOST_CORRECTION = 3.0


def rollout_loss(
    log_probs: Tensor,
    advantage: float,
    reference: Tensor | None,
    kl_weight: float,
    sampled: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The loss and the KL estimate, each a mean over the rollout's tokens."""
    gain = advantage * torch.exp(log_probs - log_probs.detach())
    if sampled is not None:
        gain = gain * (log_probs.detach() - sampled).nan_to_num().exp().clamp(max=_MOST_CORRECTION)
    apart = torch.zeros_like(log_probs) if reference is None else reference - log_probs
    kl = (apart.exp() - apart - 1).mean()
    return kl_weight * kl - gain.mean(), kl.detach()
