"""What a model that is estimated from counts says where it has none."""

from typing import Any

import numpy as np

from tabgym.mdp.estimation.counts import Counts
from tabgym.mdp.outcomes import Outcomes
from tabgym.support.arrays import Bools, offsets_from_sizes

UNTRIED = ("unavailable", "worst", "best")
MAX_SWEEPS = 1000


def states_met(counts: Counts, n_actions: int) -> Bools:
    """(S,): the states that were acted from, or entered without terminating."""
    met: Bools = np.diff(counts.offsets[::n_actions]) > 0
    met[counts.next_state[~counts.terminated]] = True
    return met


def with_untried(
    outcomes: Outcomes,
    available: Bools,
    untried: str,
    reward_range: tuple[float, float],
    gamma: float,
) -> Outcomes:
    """Fill in the `available` pairs that have no outcomes: they stay put, for the worst or best reward.

    "unavailable" leaves them out, except in a state where nothing was tried. That one would be terminal and worth
    0, which is attractive among costs. At gamma = 1 a loop has no finite value, so the episode ends instead, and
    the reward is paid for more steps than any state needs to reach an end.
    """
    sizes = np.diff(outcomes.offsets)
    tried = sizes.reshape(available.shape) > 0
    missing = available & ~tried
    if untried == "unavailable":
        missing &= ~tried.any(1, keepdims=True)
    if not len(pairs := np.flatnonzero(missing)):
        return outcomes
    states = pairs // available.shape[1]
    reward = np.full(
        len(pairs), max(reward_range[1], 0) if untried == "best" else min(reward_range[0], 0), float
    )
    if gamma == 1 and reward.any():
        # Where there is a choice, the pair must also be worse than a path that ends in a state without data.
        reward *= (_steps_to_end(outcomes, tried) + 1) * (1 + tried[states].any(1))
    added: tuple[Any, ...] = states, 1.0, reward, gamma == 1
    places = outcomes.offsets[pairs]
    columns = (np.insert(column, places, new) for column, new in zip(outcomes[1:], added, strict=True))
    return Outcomes(offsets_from_sizes(sizes + missing.ravel()), *columns)


def _steps_to_end(outcomes: Outcomes, tried: Bools) -> float:
    """About the most expected steps that a state needs to end its episode within the data, if it ever can.

    Value iteration counts the steps of the fastest policy. If the last sweep adds c < 1 to a count of t, the
    remaining sweeps add a geometric tail, and t / (1 - c) allows for it.
    """
    going_on = outcomes.probability * ~outcomes.terminated
    pairs, next_state = np.flatnonzero(tried), outcomes.next_state.astype(np.intp)
    first_rows = outcomes.offsets[pairs]
    states, first_pairs = np.unique(pairs // tried.shape[1], return_index=True)
    steps, added = np.zeros(len(tried)), np.zeros(len(tried))
    for _ in range(MAX_SWEEPS):
        ahead = np.add.reduceat(going_on * steps[next_state], first_rows)
        updated = 1 + steps
        updated[states] = 1 + np.minimum.reduceat(ahead, first_pairs)
        before, added = added, updated - steps
        steps = updated
        if np.abs(added - before).max() < 1e-6:
            break
    can_end = added < 1 - 1e-6
    return float(np.ceil((steps[can_end] / (1 - added[can_end])).max(initial=1)))
