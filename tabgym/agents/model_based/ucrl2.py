"""UCRL2 (Jaksch, Ortner & Auer 2010)."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from tabgym import planners
from tabgym.agents.core.exploration import best_value
from tabgym.agents.model_based.base import ModelBasedAgent
from tabgym.agents.model_based.extended_iteration import extended_value_iteration
from tabgym.bounds.a_priori import ucrl2_regret
from tabgym.bounds.ranges import checked_delta
from tabgym.mdp.build.gym_wrappers import time_limit
from tabgym.mdp.continuing import continuing
from tabgym.mdp.estimation.counts import Counts
from tabgym.mdp.estimation.untried import states_met
from tabgym.support import checks
from tabgym.support.arrays import Array, Floats, Ints, segment_sums
from tabgym.support.jit import kernel
from tabgym.support.streams import generator


class UCRL2(ModelBasedAgent):
    """UCRL2: it follows the policy with the best reward per step in the most favourable plausible model.

    It replans when a count doubles. It assumes that every state can be reached from every other. Where episodes
    end, it maximises the reward per step over one episode after another.

    Args:
        delta: The probability with which its regret bound may fail.
        radius_scale: A factor on the paper's confidence radii. Below 1 it learns sooner, and the bound is void.

    Example:
        >>> agent = tg.agents.UCRL2(gym.make("tabgym/RiverSwim-v0", access="no-reset"), seed=0).learn(500_000)
        >>> agent.policy.tolist()
        [1, 1, 1, 1, 1, 1]
    """

    access = "no-reset"
    saved: ClassVar[Mapping[str, str]] = {"always_converged": "_always_converged"}

    def __init__(
        self, env: gym.Env[Any, Any], *, delta: float = 0.05, radius_scale: float = 1.0, **options: Any
    ) -> None:
        super().__init__(env, **options)
        self.delta = checked_delta(delta)
        self.radius_scale = checks.number("radius_scale", radius_scale, 0, ends="(]")
        self._live = ~self.task.terminal
        self._always_converged = True
        self._solved: tuple[int, Ints] | None = None

    def plan(self, counts: Counts, visits: Ints) -> Floats:
        S, A = int(self._live.sum()), self.task.n_actions
        t = self.steps + 1
        n = np.maximum(visits, 1)
        reward_radius = self.radius_scale * np.sqrt(7 * math.log(2 * S * A * t / self.delta) / (2 * n))
        l1_radius = self.radius_scale * np.sqrt(14 * S * math.log(2 * A * t / self.delta) / n)

        model = counts.frequencies()
        low, high = self.reward_range
        mean = segment_sums(model.probability * (model.reward - low), model.offsets) / (high - low or 1)
        reward = np.where(visits > 0, np.minimum(mean.reshape(n.shape) + reward_radius, 1), 1)
        reward[~self.task.available] = -np.inf
        # A state that only ever ends an episode is never acted from, and would stay optimistic for good.
        states = states_met(counts, A) if self.task.can_terminate else self._live
        q, converged = extended_value_iteration(
            model, reward, np.where(visits > 0, l1_radius, 2), states, self.tables.starts, 1 / math.sqrt(t)
        )
        self._always_converged &= converged
        return self._one_action_per_state(q, visits) if self.regret_bound_applies else q

    def lifetime(self, counts: Counts) -> tuple[int, int]:
        least, most = super().lifetime(counts)
        return 0 if self.regret_bound_applies else least, most

    def _one_action_per_state(self, q: Floats, visits: Ints) -> Floats:
        """The paper's policy is stationary. Of equally good actions it takes the least tried."""
        _keep_least_tried(q, visits, generator(self.rng).random(q.shape))
        return q

    @property
    def regret_bound_applies(self) -> bool:
        """Whether `bounds.ucrl2_regret`, at this agent's `delta`, holds if the MDP's diameter is finite."""
        task = self.task
        continuing_task = getattr(self.env.unwrapped, "access", "") == "no-reset" or not time_limit(self.env)
        as_in_paper = self.radius_scale == 1 and self._always_converged
        return as_in_paper and continuing_task and not (task.foreign or task.can_terminate or self.mixed_envs)

    def regret_bound(self, diameter: float) -> float:
        """The paper's bound on the regret so far, or NaN where it does not apply.

        Args:
            diameter: The MDP's diameter.
        """
        if self.steps < 2 or not self.regret_bound_applies:
            return math.nan
        sizes = diameter, self.task.n_states, self.task.n_actions, self.steps
        return ucrl2_regret(self.task.declared_rewards("UCRL2"), *sizes, self.delta)

    @property
    def policy(self) -> Array:
        """(S,): the actions with the best reward per step in `model`."""
        if self._solved is None or self._solved[0] != self.steps:
            # A discount below 1 keeps untried pairs from ending the episode; the planner ignores it.
            model = continuing(self.estimated_model("unavailable", gamma=0.0))
            tol = 1e-3 * max(*map(abs, model.reward_range), 1e-9)
            self._solved = self.steps, planners.average_reward(model, tol).policy
        return self._solved[1].copy()


@kernel
def _keep_least_tried(q: Floats, visits: Ints, noise: Floats) -> None:
    """Put -inf in place of all but one best action of each state."""
    for state in range(len(q)):
        best, chosen, least = best_value(q, state), 0, math.inf
        for action in range(q.shape[1]):
            order = visits[state, action] + noise[state, action]
            if q[state, action] == best and order < least:
                chosen, least = action, order
            q[state, action] = -math.inf
        q[state, chosen] = best
