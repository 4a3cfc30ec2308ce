"""Which pairs end an episode, and which pay nothing: what matters at gamma = 1."""

from typing import NamedTuple

import numpy as np

from tabgym.mdp.model import MDP
from tabgym.mdp.outcomes import Outcomes
from tabgym.planners.core.table import ROUNDOFF
from tabgym.support.arrays import Bools, Floats, Ints
from tabgym.support.jit import in_place
from tabgym.support.text import first_few


class PairKinds(NamedTuple):
    """Three flags per pair.

    Attributes:
        ends: It may end the episode, or has no outcomes.
        free: It never ends, and its expected reward is 0 to within rounding.
        mixed: It has both gains and losses, so its expected reward is less accurate than its size suggests.
    """

    ends: Bools
    free: Bools
    mixed: Bools


def ending_probabilities(mdp: MDP) -> Floats:
    """For each pair, the probability that it ends the episode. A terminal state's first action always does."""
    offsets, _, probability, _, terminated = mdp.outcomes
    ending = np.bincount(
        np.searchsorted(offsets, np.flatnonzero(terminated), "right") - 1,
        probability[terminated],
        len(offsets) - 1,
    ).astype(float, copy=False)
    ending[np.flatnonzero(~mdp.has_actions) * mdp.n_actions] = 1
    return ending


def classify_pairs(outcomes: Outcomes) -> PairKinds:
    """The kind of every pair."""
    kinds = PairKinds(*np.empty((3, len(outcomes.offsets) - 1), bool))
    _classify(outcomes.offsets, *outcomes[2:], kinds)
    return kinds


def name_states(mdp: MDP, states: Bools) -> str:
    """A few of the states, for a message."""
    found = np.flatnonzero(states)
    names = first_few(found, lambda state: repr(mdp.state_name(state)), 8)
    return f"state{'s' * (len(found) > 1)} {names}"


@in_place
def _classify(
    offsets: Ints, probability: Floats, reward: Floats, terminated: Bools, kinds: PairKinds
) -> None:
    for pair in range(len(offsets) - 1):
        begin, end = np.uint64(offsets[pair]), np.uint64(offsets[pair + 1])
        ends, mean, size = begin == end, 0.0, 0.0
        for row in range(begin, end):
            ends |= terminated[row]
            mean += probability[row] * reward[row]
            size += probability[row] * abs(reward[row])
        kinds.ends[pair] = ends
        kinds.free[pair] = (abs(mean) <= 2 * ROUNDOFF * (end - begin + 5) * size) & (not ends)
        kinds.mixed[pair] = size > 2 * abs(mean)
