"""UCBVI for a finite horizon, with a Hoeffding bonus (Azar, Osband & Munos 2017)."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tabgym.agents.control.common import learned_model
from tabgym.agents.control.common.horizons import return_limits
from tabgym.agents.control.common.learned_model import LINK, NEXT_STATE, OUTCOMES, TERMINATED, TIMES, Model
from tabgym.agents.core.exploration import best_value, greedy
from tabgym.agents.core.online import OnlineAgent
from tabgym.agents.core.rule import Rule
from tabgym.agents.model_based.base import SIZE_PER_STEP
from tabgym.support import checks
from tabgym.support.arrays import Floats, Ints
from tabgym.support.jit import borrow, inline, kernel
from tabgym.support.streams import Stream


class Tables(NamedTuple):
    """The plan has a row for each step and state. The model pools the steps, and has one for each state."""

    optimistic_q: Floats
    v: Floats
    """The largest entry of each row of `optimistic_q`."""
    model: Model
    """It lacks the last step of each episode, whose next state is not shown."""
    visits: Ints
    mean_reward: Floats
    gamma: float
    low: Floats
    high: Floats
    bonus_scale: float
    episodes: Ints


@inline
def act(t: Tables, state: int, rng: Stream) -> int:
    """Follow the plan."""
    return greedy(t.optimistic_q, state, rng)


@inline
def update(
    t: Tables, s: int, a: int, r: float, s2: int, terminated: bool, truncated: bool, rng: Stream
) -> bool:
    """Count the transition, and plan again at the end of an episode."""
    step, state = divmod(s, len(t.visits))
    t.visits[state, a] += 1
    t.mean_reward[state, a] += (r - t.mean_reward[state, a]) / t.visits[state, a]
    if step < len(t.high) - 1:
        learned_model.observe(t.model, state, a, r, s2 % len(t.visits), terminated)
    t.episodes[0] += terminated or truncated
    episodes_per_plan = 1 + (t.visits.size + t.model.sizes[OUTCOMES]) // (SIZE_PER_STEP * len(t.high))
    if (terminated or truncated) and t.episodes[0] % episodes_per_plan == 0:
        _backward_induction(t, t.optimistic_q, t.v, t.high, _bonus_factor(t))
    elif episodes_per_plan > 1:  # or a deterministic env would see the same episode until the next plan
        _back_up(t, t.optimistic_q, t.v, step, state, t.high, _bonus_factor(t))
    return learned_model.is_full(t.model)


@inline
def _bonus_factor(t: Tables) -> float:
    return t.bonus_scale * math.sqrt(math.log(1 + t.episodes[0]))


@kernel
def _backward_induction(t: Tables, q: Floats, v: Floats, untried: Floats, scale: float) -> None:
    """Fill `q` and `v` with the model's optimal values plus bonuses. A pair without data is worth `untried[step]`."""
    t, q, v, untried = borrow((t, q, v, untried))
    for step in range(len(t.high) - 1, -1, -1):
        for state in range(len(t.visits)):
            _back_up(t, q, v, step, state, untried, scale)


@inline
def _back_up(t: Tables, q: Floats, v: Floats, step: int, state: int, untried: Floats, scale: float) -> None:
    """Recompute one state's values at one step, from those of the next step."""
    n_states, n_actions = t.visits.shape
    last, first = step == len(t.high) - 1, step * n_states
    for action in range(n_actions):
        n = t.visits[state, action] if last else t.model.times[state, action]
        if n:
            following = 0.0 if last else _sum_of_next_values(t.model, v, state, action, first + n_states) / n
            bonus = scale * (t.high[step] - t.low[step]) / math.sqrt(n)
            value = t.mean_reward[state, action] + t.gamma * following + bonus
            q[first + state, action] = min(value, t.high[step])
        elif q[first + state, action] > -math.inf:
            q[first + state, action] = untried[step]
    v[first + state] = best_value(q, first + state)


@inline
def _sum_of_next_values(model: Model, v: Floats, state: int, action: int, first: int) -> float:
    outcomes, row, total = model.outcomes, model.head[state, action], 0.0
    while row:
        if not outcomes[row, TERMINATED]:
            total += outcomes[row, TIMES] * v[first + outcomes[row, NEXT_STATE]]
        row = outcomes[row, LINK]
    return total


class FiniteHorizonUCBVI(OnlineAgent):
    """UCBVI on a problem made by `mdp.with_horizon(H)`: optimistic backward induction before every episode.

    Counts are pooled over the steps of the horizon. It acts greedily on `optimistic_q`. Its `q` holds the optimal
    values of the empirical model, in which an untried pair has the worst possible return.

    On a large model a plan lasts one more episode per 64 H pairs and outcomes seen. In between, each step backs up
    the state that it leaves.

    Args:
        bonus_scale: In episode k, the bonus of a pair tried n times is `bonus_scale` times the range of the
            remaining return times sqrt(ln(k) / n). The paper's regret bound needs a far larger one, and is not
            claimed for the default.

    Example:
        >>> env = tg.envs.EpisodicEnv(tg.problems.river_swim(gamma=1).with_horizon(20))
        >>> int(tg.agents.FiniteHorizonUCBVI(env, seed=0).learn(episodes=500).policy[0])  # swim right
        1
    """

    rule = Rule(act, update)
    can_diverge = False
    tables: Tables

    def __init__(self, env: gym.Env[Any, Any], *, bonus_scale: float = 0.1, **options: Any) -> None:
        super().__init__(env, **options)
        low, high = return_limits(self.task, type(self).__name__)
        n_states, n_actions = self.task.available.shape
        shape = n_states // len(high), n_actions
        self.tables = Tables(
            optimistic_q=np.where(self.task.available, np.repeat(high, shape[0])[:, None], -np.inf),
            v=np.repeat(high, shape[0]),
            model=learned_model.new_model(shape),
            visits=np.zeros(shape, np.int64),
            mean_reward=np.zeros(shape),
            gamma=self.gamma,
            low=low,
            high=high,
            bonus_scale=checks.number("bonus_scale", bonus_scale, 0),
            episodes=np.zeros(1, np.int64),
        )

    @property
    def estimate(self) -> Floats:
        q = self.optimistic_q
        _backward_induction(self.tables, q, np.empty(len(q)), self.tables.low, 0.0)
        q[self.task.terminal[:, None] & self.task.available] = 0
        return q

    @property
    def optimistic_q(self) -> Floats:
        """(S, A): a copy of the action values with bonuses, on which it acts."""
        return self.tables.optimistic_q.copy()

    def replan(self) -> None:
        """Make room for more outcomes."""
        self.tables = self.tables._replace(model=learned_model.enlarged(self.tables.model))
