"""Drawing outcomes and start states from an MDP."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tabgym.mdp.model import MDP
from tabgym.support.arrays import Ints, read_only
from tabgym.support.categorical import Categorical, alias_table, from_rows

REWARD, ARRIVALS = 2, 3
"""The further columns of the pairs' alias table, which let a draw and its outcome share a cache line.

An arrival is 2 * next state + terminated. The low 32 bits hold the outcome's own, and the high ones its alias's.
"""


class Sampler(NamedTuple):
    """Row `s * n_actions + a` of `pairs` draws a row of `mdp.outcomes`."""

    pairs: Categorical
    starts: Categorical
    start_states: Ints


_samplers: WeakKeyDictionary[MDP, Sampler] = WeakKeyDictionary()


def sampler_of(mdp: MDP) -> Sampler:
    """Built once for a model, however many envs use it."""
    if mdp not in _samplers:
        offsets, next_state, probability, reward, terminated = mdp.outcomes
        table = alias_table(offsets, probability, columns=4)
        table[:, REWARD] = reward.view(np.uint64)
        arrivals = next_state.astype(np.uint32) << 1 | terminated
        table[:, ARRIVALS] = arrivals[table[:, 1]]
        table[:, ARRIVALS] <<= 32
        table[:, ARRIVALS] |= arrivals
        _samplers[mdp] = Sampler(
            Categorical(offsets, read_only(table), probability), *from_rows(mdp.start[None])
        )
    return _samplers[mdp]
