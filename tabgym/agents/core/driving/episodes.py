"""What an online agent keeps about its episodes."""

from typing import Any, NamedTuple

import numpy as np

from tabgym.support.arrays import Floats, Ints
from tabgym.support.jit import inline

RETURN, LENGTH = range(2)
FINISHED = 1, 0
TOTAL_REWARD = 1, 1
RECORDED, TO_RECORD = (0, 0), (0, 1)
WINDOW = 100
"""As in Stable-Baselines3, so that the curves overlay."""
_ONES = np.ones(WINDOW)


class Episodes(NamedTuple):
    """Arrays that the driver writes to when an episode ends."""

    recent: Floats
    """Row 0 is the episode under way, and row 1 sums up the finished ones. The rest is a ring of the latest."""
    cutoffs: Ints
    """(S,): how many episodes were truncated in each state."""
    record: Floats
    """Row 0 counts the episodes that are recorded, and those that are wanted in all. The rest is room for them."""


def new_record(rows: Any = (), room: int = 0) -> Floats:
    """A record of these (return, length) rows, with room for more."""
    record = np.zeros((1 + len(rows) + room, 2))
    record[0], record[1 : 1 + len(rows)] = len(rows), np.reshape(rows, (-1, 2))
    return record


def new_episodes(n_states: int) -> Episodes:
    """No episodes yet, and none to record."""
    return Episodes(np.zeros((2 + WINDOW, 2)), np.zeros(n_states, np.int64), new_record())


@inline
def close_episode(episodes: Episodes, state: int, terminated: bool) -> bool:
    """End the episode under way, in `state`. Returns whether it was the last one to record."""
    recent, cutoffs, record = episodes
    gained, length = recent[0, RETURN], recent[0, LENGTH]
    recent[0, RETURN] = recent[0, LENGTH] = 0
    row = 2 + int(recent[FINISHED]) % WINDOW
    recent[row, RETURN] = gained
    recent[row, LENGTH] = length
    recent[FINISHED] += 1
    recent[TOTAL_REWARD] += gained
    if not terminated:
        cutoffs[state] += 1
    if record[RECORDED] >= record[TO_RECORD]:
        return False
    record[RECORDED] += 1
    row = int(record[RECORDED])
    record[row, RETURN] = gained
    record[row, LENGTH] = length
    return bool(record[RECORDED] == record[TO_RECORD])


def rollout_metrics(recent: Floats) -> dict[str, float]:
    """The mean return and length of the latest episodes, once there is one."""
    if not (finished := min(int(recent[FINISHED]), WINDOW)):
        return {}
    gained, length = _ONES.dot(recent[2:]).tolist()
    return {"rollout/ep_rew_mean": gained / finished, "rollout/ep_len_mean": length / finished}
