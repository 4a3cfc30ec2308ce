"""Learning by episodes, each of which gets a row in the agent's log."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from tabgym.agents.core.driving.episodes import LENGTH, RECORDED, RETURN, TO_RECORD, Episodes, new_record
from tabgym.support.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

    from tabgym.agents.core.online import OnlineAgent

LONGEST_EPISODE = 10**8
"""`learn(episodes=)` gives up on an episode of this many steps."""
LEAST_ROOM = 1024


def record_until(agent: OnlineAgent, total: int) -> bool:
    """Record the next episodes, and stop after the one that makes `total`. Returns whether any are missing.

    The agent stops earlier when the log is full, and the next call makes more room.
    """
    missing = max(total - agent.episodes, 0)
    rows = recorded(episodes := agent._episodes)
    if min(missing, LEAST_ROOM) >= len(episodes.record) - len(rows):
        episodes = agent._episodes = episodes._replace(record=new_record(rows, max(len(rows), LEAST_ROOM)))
    episodes.record[TO_RECORD] = min(len(rows) + missing, len(episodes.record) - 1)
    if missing and episodes.recent[0, LENGTH] > LONGEST_EPISODE:
        agent.check_divergence()
        raise endless_episodes(f"an episode has not ended after {LONGEST_EPISODE:,} steps", agent.env)
    return missing > 0


def recorded(episodes: Episodes) -> Floats:
    """(n, 2): the return and length of each recorded episode."""
    return episodes.record[1 : 1 + int(episodes.record[RECORDED])]


def as_frame(rows: Floats) -> pd.DataFrame:
    """What `recorded` returned, with named columns."""
    import pandas as pd

    columns = {"return": rows[:, RETURN], "length": rows[:, LENGTH].astype(np.int64)}
    return pd.DataFrame(columns).rename_axis("episode")


def endless_episodes(finding: str, env: gym.Env[Any, Any]) -> ValueError:
    """The error for learning by episodes where they do not end."""
    advice = "learn for a number of steps"
    if getattr(env.unwrapped, "access", None) != "no-reset":
        how = "tg.envs.EpisodicEnv(mdp, max_episode_steps=100) or gym.wrappers.TimeLimit"
        advice += f", or give the env a time limit, by {how}"
    return ValueError(f"{finding}: {advice}")
