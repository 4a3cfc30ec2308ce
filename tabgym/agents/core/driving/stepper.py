"""Running a rule one transition at a time, from Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import gymnasium as gym
import numpy as np

from tabgym.agents.core.driving.episodes import LENGTH
from tabgym.agents.core.driving.loops import count_step, single_steps
from tabgym.agents.core.rule import Rule
from tabgym.agents.core.schedules import timed_rates_in
from tabgym.envs.base import TabularEnv
from tabgym.envs.trust import described_core
from tabgym.mdp.build.gym_wrappers import allowed_actions, table_holder, wrappers
from tabgym.support.arrays import Bools
from tabgym.support.jit import bind
from tabgym.support.streams import Stream

if TYPE_CHECKING:
    from tabgym.agents.core.online import OnlineAgent

BATCH = 4096


def context_of(agent: OnlineAgent) -> tuple[Any, ...]:
    """What compiled code needs of an agent: its tables, timed schedules, episodes and random stream."""
    # Numba cannot loop over an empty tuple.
    return tuple(agent.tables), tuple(timed_rates_in(agent.tables)) or None, agent._episodes, agent.rng


def bound_act(rule: Rule, tables: Any, rng: Stream) -> Callable[[int], int]:
    """The rule's `act`, as a function of the state alone."""
    if rule.compiled:
        return bind(single_steps(rule, tables.__class__)[0], (tuple(tables), rng), (0,))
    return lambda state: rule.act(tables, state, rng)


def refuse_action(agent: OnlineAgent, state: int, action: Any) -> NoReturn:
    """Report an action that is not available, or the divergence that led to it."""
    agent.check_divergence()
    raise ValueError(
        f"{type(agent).__name__} chose action {action!r} in state {state}, where it is not available"
    )


def check_reward(agent: OnlineAgent, state: int, action: int, reward: float) -> None:
    """Refuse a reward that is not finite, or is outside the declared range."""
    low, high = agent.task.reward_range or (-math.inf, math.inf)
    if not (math.isfinite(reward) and low <= reward <= high):
        fault = f"outside reward_range={low, high}" if math.isfinite(reward) else "not finite"
        raise ValueError(f"the reward {reward:g} for action {action} in state {state} is {fault}")


class Stepper:
    """Checks each transition, passes it to the rule, and counts it. It serves `env.step` and hand-written loops."""

    def __init__(self, agent: OnlineAgent) -> None:
        # 1 where a state is known to need no further look at its mask, unless an info comes with it, and else 2.
        self._settled = bytearray([0 if _has_own_masks(agent) else 2]) * agent.task.n_states
        self._held: list[tuple[int, int, float, bool]] = []
        self._ends: Bools | None = None
        self._n_actions = agent.task.n_actions
        self._low, self._high = agent.task.reward_range or (-1.79e308, 1.79e308)
        self._bound_to: tuple[Any, Any] = None, None
        self._act: Callable[..., int]
        self._update: Callable[..., int]

    def bind(self, agent: OnlineAgent) -> None:
        """Follow the agent's tables, which `replan` may have replaced."""
        if self._bound_to[0] is agent.tables and self._bound_to[1] is agent._episodes:
            return
        context, transition = context_of(agent), (0.0, 0, False, False)
        if agent.rule.compiled:
            update = single_steps(agent.rule, agent.tables.__class__)[1]
            self._update = bind(update, (context,), (0, 0, *transition))
        else:
            self._update = partial(_plain_update, agent, bind(count_step, context[1:3], (*transition, False)))
        self._act = bound_act(agent.rule, agent.tables, agent.rng)
        self._available = agent.task.available.ravel().data
        self._recent = agent._episodes.recent.ravel().data
        self._bound_to = agent.tables, agent._episodes

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_act", "_update", "_available", "_recent")
        return {name: value for name, value in vars(self).items() if name not in derived} | {
            "_bound_to": (None, None)
        }

    def see(self, agent: OnlineAgent, observation: Any, info: Mapping[str, Any] | None) -> int:
        """The index of an observation from which the episode may go on. This also takes in its action mask."""
        state = agent.task.observations.index(observation)
        if self._settled[state] <= (info is not None):
            self._take_mask(agent, state, observation, info)
        return state

    def _take_mask(
        self, agent: OnlineAgent, state: int, observation: Any, info: Mapping[str, Any] | None
    ) -> None:
        allowed = allowed_actions(agent.env, observation, info or {}, self._n_actions)
        if allowed is None or table_holder(agent.env) is not None:
            self._settled[state] = 1 + (info is not None)
        if allowed is None:
            return
        known = agent.task.available[state]
        if allowed.tobytes() != known.tobytes():
            if not allowed.any():
                raise ValueError(
                    f"the action mask of state {state} allows no action, but the episode goes on"
                )
            if agent._masked[state]:
                masks = f"was {known.astype(int)} and is now {allowed.astype(int)}"
                raise ValueError(
                    f"the action mask of state {state} {masks}: make the mask part of the observation"
                )
            agent.restrict_actions(state, allowed)
            known[:] = allowed
            self.bind(agent)
        agent._masked[state] = True

    def check_termination(self, agent: OnlineAgent, state: int) -> None:
        """Refuse a termination that the env cannot make. It would bias the values and void the certificate."""
        if self._ends is None:
            self._ends = _possible_ends(agent)
        if not self._ends[state]:
            raise ValueError(
                f"no episode of this env terminates in state {state}. If a time limit cut it there, "
                "pass terminated=False and truncated=True"
            )

    def act(self, agent: OnlineAgent, state: int) -> int:
        """The rule's action."""
        action = self._act(state)
        if not (0 <= action < self._n_actions and self._available[state * self._n_actions + action]):
            refuse_action(agent, state, action)
        return action

    def update(
        self, agent: OnlineAgent, s: int, a: int, reward: float, s2: int, terminated: bool, truncated: bool
    ) -> int:
        """Learn from a transition, and return a status."""
        if not self._low <= reward <= self._high:
            check_reward(agent, s, a, reward)
        if not self._recent[LENGTH]:
            agent.start_counts[s] += 1
        status = self._update(s, a, reward, s2, terminated, truncated)
        self._held.append((s * self._n_actions + a, s2, reward, terminated))
        agent.__dict__["steps"] += 1  # a third of a microsecond quicker than through `__setattr__`
        if len(self._held) == BATCH:
            self.flush(agent)
        return status

    def flush(self, agent: OnlineAgent) -> None:
        """Move the samples that are held back into the agent's tally."""
        if self._held:
            pairs, next_states, rewards, terminated = zip(*self._held, strict=True)
            self._held.clear()
            agent.largest_reward = max(agent.largest_reward, max(rewards), -min(rewards))
            agent.tally.add(pairs, next_states, rewards, terminated)


def _plain_update(agent: OnlineAgent, count: Callable[..., int], s: int, a: int, *outcome: Any) -> int:
    paused = agent.rule.update(agent.tables, s, a, *outcome, agent.rng)
    return count(*outcome, bool(paused))


def _possible_ends(agent: OnlineAgent) -> Bools:
    if (core := described_core(agent.env)) is None:
        return np.full(agent.task.n_states, agent.task.can_terminate)
    outcomes = core.mdp.outcomes
    return np.bincount(outcomes.next_state[outcomes.terminated], minlength=agent.task.n_states) > 0


def _has_own_masks(agent: OnlineAgent) -> bool:
    """A tabgym env defines what every action does, and a mask under a change of actions is about other ones."""
    env = agent.env
    return (
        agent.task.foreign
        and isinstance(env.action_space, gym.spaces.Discrete)
        and not isinstance(env.unwrapped, TabularEnv)
        and not any(isinstance(layer, gym.ActionWrapper) for layer in wrappers(env))
    )
