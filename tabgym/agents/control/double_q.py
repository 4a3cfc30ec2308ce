"""Double Q-learning (van Hasselt 2010)."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tabgym.agents.control.base import ControlAgent, Tables, act
from tabgym.agents.core.exploration import count_state, greedy
from tabgym.agents.core.rule import Rule
from tabgym.agents.core.schedules import POLYNOMIAL, Decay, Schedule, visit
from tabgym.support.arrays import Floats, Ints
from tabgym.support.jit import inline
from tabgym.support.streams import Stream, below


class Halves(NamedTuple):
    """Two estimates, each (S, A), with their visits. The agent's q is their mean."""

    q: Floats
    visits: Ints


@inline
def update(
    t: Tables, s: int, a: int, r: float, s2: int, terminated: bool, truncated: bool, rng: Stream
) -> None:
    """One half, drawn at random, picks the next action, and the other values it."""
    q, visits = t.memory
    i = below(rng, 2)
    a2 = greedy(q[i, :, : t.q.shape[1]], s2, rng)  # the slice tells the compiler the number of actions
    target = r if terminated else r + t.gamma * q[1 - i, s2, a2]
    count_state(t.exploration, s)
    q[i, s, a] += visit(t.alpha, visits, (i, s, a)) * (target - q[i, s, a])
    t.q[s, a] = (q[0, s, a] + q[1, s, a]) / 2


class DoubleQLearning(ControlAgent):
    """Q-learning with two tables, which avoids the upward bias of a maximum over noisy estimates.

    Its `q` is the mean of the two.

    Args:
        alpha: The step size: a number or a schedule, whose visits are the updates of a pair in one table. By
            default it is 1 / n^0.6.
        epsilon: The probability of a random action: a number or a schedule, whose visits are those to a state.
            By default it falls from 1 to 0.3 over a state's first 10,000 visits.

    Example:
        >>> agent = tg.agents.DoubleQLearning(gym.make("tabgym/Forest-v0"), seed=0).learn(100_000)
        >>> agent.policy.tolist()
        [0, 0, 0]
    """

    rule = Rule(act, update)
    deflates = False  # neither half takes a maximum of its own values
    can_diverge = False

    def __init__(self, env: gym.Env[Any, Any], **options: Any) -> None:
        super().__init__(env, **options)
        t = self.tables
        self.remember(Halves._make(np.stack([table, table]) for table in (t.q, t.visits)))

    def default_alpha(self) -> Schedule:
        return POLYNOMIAL

    def default_epsilon(self) -> Schedule:
        # Without Q-learning's upward bias, an early punishment can keep it from a path for good.
        return Decay(start=1.0, power=0.5, delay=1000.0, floor=0.3)
