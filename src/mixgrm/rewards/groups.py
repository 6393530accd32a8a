"""Rewards for a whole group of rollouts, from comparing them with one another."""

from statistics import fmean
from typing import NamedTuple

from mixgrm.core.candidates import Candidates
from mixgrm.judging.judge import Judge
from mixgrm.ranking.schedules import ring
from mixgrm.ranking.tournament import Tournament


class GroupRewards(NamedTuple):
    rewards: list[float | None]
    comparisons: int
    failure: str | None


async def group_rewards(judge: Judge, group: Candidates) -> GroupRewards:
    """Win rates less their mean, so a trainer that reads None as 0 gives it no advantage."""
    tournament = Tournament(judge, group)
    await tournament.run(ring)
    scores, failure = tournament.scores, tournament.failure
    known = [score for score in scores if score is not None]
    rewards = [score if score is None else round(score - fmean(known), 9) for score in scores]
    return GroupRewards(rewards, len(tournament.comparisons), failure.detail if failure else None)
