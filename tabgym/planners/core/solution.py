"""What a planner returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from tabgym.mdp.model import MDP
from tabgym.planners.core import frames
from tabgym.planners.core.history import History
from tabgym.support.arrays import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Solution:
    """Values and a policy, with a bound on their error that includes rounding.

    Attributes:
        v: (S,) values, within `error_bound` of the true ones. They are 0 in a terminal state, and at
            gamma = 1 they are -inf where costs may go on for ever.
        q: (S, A) action values, which are one backup of `v`; -inf where an action is unavailable.
        policy: (S,) actions whose true values are within `error_bound` of `v`. From `evaluate` it is the
            policy that was evaluated, as (S,) actions or (S, A) probabilities.
        start_value: The mean of `v` under the start distribution.
        error_bound: A bound on the error of `v` in every state.
        iterations: The number of rounds that the method made.
        method: The method's name.
        history: The iterates, if `record=True` asked for them.
        occupancy: From `linear_program`, the (S, A) expected discounted visits to each pair from the start.
        mdp: The model that was solved.
    """

    v: Floats = field(repr=False)
    q: Floats = field(repr=False)
    policy: Ints = field(repr=False)
    start_value: float
    error_bound: float
    iterations: int
    method: str
    history: History | None = field(default=None, repr=False)
    occupancy: Floats | None = field(default=None, repr=False)
    mdp: MDP = field(repr=False, kw_only=True)

    def to_frame(self) -> "pd.DataFrame":
        """The values and the policy as a DataFrame, indexed by the names of the states.

        The columns are `value`, or `cost` for a model of costs, and `action`, which is missing in a terminal
        state. A stochastic policy has one column of probabilities per action instead. For a model that
        was fitted to a log, the first column is `in-sample value` or `in-sample cost`.

        Example:
            >>> rows = [("ill", "treat", "well", 1, 5), ("ill", "wait", "ill", 1, 0)]
            >>> frame = tg.planners.solve(tg.MDP.from_outcomes(rows, gamma=0.9)).to_frame()
            >>> frame.loc["ill", "action"]
            'treat'
        """
        return self._frame(self.mdp.n_states)

    def _frame(self, rows: int) -> "pd.DataFrame":
        return frames.state_frame(self.mdp, {frames.value_word(self.mdp): self.v}, self.policy, rows)

    def __repr__(self) -> str:
        return frames.as_text(self)

    def _repr_html_(self) -> str:
        start = f"start {frames.value_word(self.mdp)} {frames.as_reported(self.mdp, self.start_value):.6g}"
        summary = f"{start}, error bound {self.error_bound:.1e} ({self.method})"
        return frames.as_html("Solution", summary, self._frame(frames.HTML_ROWS), self.mdp)


def actions_of(mdp: MDP, pairs: Ints) -> Ints:
    """A policy of pairs as one of actions."""
    return pairs - np.arange(0, mdp.n_states * mdp.n_actions, mdp.n_actions)


def start_mean(mdp: MDP, v: Floats) -> float:
    """The mean under the start distribution. An infinite value counts only where an episode can start."""
    starts = (mdp.start > 0).nonzero()[0]
    return float(np.add.reduce(mdp.start[starts] * v[starts]))


def make_solution(
    mdp: MDP, v: Floats, q: Floats, policy: Ints, bound: float, rounds: int, name: str
) -> Solution:
    """Results in the shapes that users see."""
    q = q.reshape(mdp.n_states, mdp.n_actions)
    if np.count_nonzero(mdp.has_actions) < mdp.n_states:
        q[(~mdp.has_actions).nonzero()[0]] = -np.inf
    v[mdp.terminal] = 0
    return Solution(v, q, policy, start_mean(mdp, v), float(bound), rounds, name, mdp=mdp)
