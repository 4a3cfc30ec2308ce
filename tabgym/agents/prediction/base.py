"""What the online learners of a fixed policy's values share."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from tabgym.agents.core.online import OnlineAgent
from tabgym.agents.core.schedules import Rate, Schedule, step_size, visit
from tabgym.mdp.policies import policy_probabilities
from tabgym.support.arrays import Bools, Floats, Ints
from tabgym.support.categorical import Categorical, draw, from_rows
from tabgym.support.jit import inline
from tabgym.support.streams import Stream

BY_EPISODE_LENGTH = -1
"""The shape of the default step size at gamma = 1: a power law, but at least 3 H / (3 H + n) at the n-th visit.

H is the number of updates that a reward needs to reach the start of an average episode. It takes the place of
1 / (1 - gamma). Without it, episodes of thousands of steps would not be learned in any feasible time.
"""


class Tables(NamedTuple):
    """State values, how they are learned, and the policy. What else an algorithm needs is its `memory`."""

    v: Floats
    visits: Ints
    gamma: float
    alpha: Rate
    policy: Categorical
    actions: Ints
    totals: Floats
    """The steps, each divided by the number that an update looks ahead, and the terminations."""
    memory: Any


@inline
def act(t: Tables, state: int, rng: Stream) -> int:
    """Follow the policy."""
    action: int = t.actions[draw(t.policy.offsets, t.policy.alias, state, rng)]
    return action


@inline
def next_step_size(t: Tables, state: int) -> float:
    """Count a visit to the state, and return its step size."""
    alpha = visit(t.alpha, t.visits, state)
    if t.alpha.shape == BY_EPISODE_LENGTH:
        steps, terminations = 3 * t.totals[0], t.totals[1]
        return float(max(alpha, steps / (steps + (terminations + 1) * t.visits[state])))
    return alpha


@inline
def measure_episodes(t: Tables, share: float, terminated: bool) -> None:
    """Count a step towards the mean length of an episode. `share` is 1 / (the steps that an update looks ahead)."""
    if t.alpha.shape == BY_EPISODE_LENGTH:
        t.totals[0] += share
        t.totals[1] += terminated


class PolicyEvaluator(OnlineAgent):
    """An online agent that follows a fixed policy, which its tables hold as `policy` and `actions`.

    Args:
        policy: The policy to evaluate: (S,) actions or (S, A) probabilities. By default it is uniform over the
            available actions.

    Attributes:
        behaviour_policy: The (S, A) probabilities of the policy that it follows.
    """

    target_policy: Floats

    def __init__(self, env: gym.Env[Any, Any], policy: Any = None, **options: Any) -> None:
        super().__init__(env, **options)
        self.target_policy = policy_probabilities(policy, self.task.available)
        self.follows_target = self.rule.act is act
        self.behaviour_policy = self.target_policy
        self._uniform = self._uniform_behaviour = policy is None

    def restrict_actions(self, state: int, allowed: Bools) -> None:
        super().restrict_actions(state, allowed)
        for table, uniform in (
            (self.target_policy, self._uniform),
            (self.behaviour_policy, self._uniform_behaviour),
        ):
            if uniform:
                table[state] = allowed / allowed.sum()
            elif table[state, ~allowed].any():
                raise ValueError(f"in state {state} the policy takes an action that the env's mask rules out")
        if self._uniform_behaviour:
            policy, actions = from_rows(self.behaviour_policy)
            self.tables = self.tables._replace(policy=policy, actions=actions)


class PredictionAgent(PolicyEvaluator):
    """An online learner of a policy's state values. `alpha` can be assigned at any time.

    Args:
        alpha: The step size: a number or a schedule, whose visits are those to a state. By default it is
            1 / n^0.7 at the n-th visit; at gamma = 1 it stays larger for as long as the length of episodes needs.
        initial_value: A number or an (S,) table.
    """

    tables: Tables
    saved: ClassVar[Mapping[str, str]] = {
        "v": "tables.v",
        "visits": "tables.visits",
        "alpha": "tables.alpha",
        "memory": "tables.memory",
    }

    def __init__(
        self,
        env: gym.Env[Any, Any],
        policy: Any = None,
        *,
        alpha: Schedule | None = None,
        initial_value: Any = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(env, policy, **options)
        v = self.new_table(initial_value, (self.task.n_states,))
        rate = step_size("1/t^0.7" if alpha is None else alpha, self.gamma)
        if alpha is None and self.gamma == 1:
            rate = rate._replace(shape=BY_EPISODE_LENGTH)
        elif alpha is None:
            self.record_setting("alpha", "1/t^0.7")
        visits = np.zeros(len(v), np.int64)
        self.tables = Tables(v, visits, self.gamma, rate, *from_rows(self.behaviour_policy), np.zeros(2), 0)

    def change_setting(self, name: str, value: Any) -> None:
        if name != "alpha":
            super().change_setting(name, value)
            return
        self.tables = self.tables._replace(alpha=self.caught_up(step_size(value, self.gamma)))
