"""Agents that learn from one stream of experience."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import gymnasium as gym
import numpy as np

from tabgym.agents.core.driving.drivers import Driver, driver_for
from tabgym.agents.core.driving.episode_log import (
    LONGEST_EPISODE,
    as_frame,
    endless_episodes,
    record_until,
    recorded,
)
from tabgym.agents.core.driving.episodes import (
    FINISHED,
    LENGTH,
    RETURN,
    TOTAL_REWARD,
    new_episodes,
    new_record,
    rollout_metrics,
)
from tabgym.agents.core.driving.pauses import after_steps, steps_before_pause
from tabgym.agents.core.driving.stepper import Stepper, bound_act
from tabgym.agents.core.env_state import no_state
from tabgym.agents.core.estimand import Estimand
from tabgym.agents.core.rule import Rule
from tabgym.agents.core.schedules import Rate, catch_up
from tabgym.agents.core.storage import env_identity
from tabgym.agents.core.tabular import Agent, enumerations, has_action_values
from tabgym.agents.core.task import require_alike, require_env, task_of
from tabgym.agents.core.traces import Traces
from tabgym.errors import DivergenceError, ModelError
from tabgym.mdp.build.gym_wrappers import time_limit
from tabgym.mdp.estimation.counts import Counts
from tabgym.support import checks
from tabgym.support.arrays import Array, Bools, Floats, Ints
from tabgym.support.interrupts import held_back
from tabgym.support.pacing import Pace
from tabgym.support.progress import progress
from tabgym.support.streams import Stream, new_stream

if TYPE_CHECKING:
    import pandas as pd

LONGEST_HORIZON = 10**6
RUNAWAY = 1000
"""An estimate this many times larger than any possible value has diverged."""
POLICY_DRAWS = 1000
PROBE_DRAWS = 20_000
NOWHERE = -1


class NoTables(NamedTuple):
    """The tables of an agent that sets none."""


class OnlineAgent(Agent):
    """An algorithm given by its `tables` and its `rule`. It runs on any Gymnasium env with discrete spaces.

    Attributes:
        rule: The class's `act` and `update` functions.
        tables: A NamedTuple of arrays and numbers, which the constructor sets. A field named `q` or `v` is the
            agent's estimate. If there is neither, a field named `policy` is its policy.
        can_diverge: False in a class whose rule only averages values, which spares a check after each `learn`.
        replans: True in a class that spends much of its time in `replan`. `tg.run` then uses processes.
        deflates: True in a class whose `q` is lowered now and then on loops without rewards at gamma = 1, where an
            overestimate would otherwise stay for ever.
    """

    rule: ClassVar[Rule]
    tables: Any
    can_diverge: ClassVar[bool] = True
    replans: ClassVar[bool] = False
    deflates: ClassVar[bool] = False
    saved: ClassVar[Mapping[str, str]] = {
        "tables": "tables",
        "recent_episodes": "_episodes.recent",
        "cutoffs": "_episodes.cutoffs",
        "record": "_episodes.record",
        "env_state": "_env_state",
        "state_by_hand": "_state_by_hand",
        "masked": "_masked",
        "follows_target": "follows_target",
        "largest_reward": "largest_reward",
        "largest_initial_value": "_largest_initial",
    }

    def __init__(self, env: gym.Env[Any, Any], **options: Any) -> None:
        super().__init__(env, **options)
        self.tables = NoTables()
        self.largest_reward = max(map(abs, self.task.reward_range or (0.0,)))
        self._largest_initial = 0.0
        self._episodes = new_episodes(self.task.n_states)
        self._env_state = no_state(env)
        self._masked = np.zeros(self.task.n_states if self.task.foreign else 0, bool)
        self._state_by_hand = NOWHERE
        self._proposed = NOWHERE, NOWHERE
        self._pace = Pace()

    @cached_property
    def driver(self) -> Driver:
        """What runs the rule in the env: the compiled loop wherever it cannot change the result."""
        self._before_first_step()
        return driver_for(self)

    @cached_property
    def _stepper(self) -> Stepper:
        self._before_first_step()
        return Stepper(self)

    def _before_first_step(self) -> None:
        if self.can_diverge and self.steps == 0:
            self._largest_initial = self._largest_estimate()

    @property
    def stays_compiled(self) -> bool:
        return self.driver.compiled and not self.replans

    # Hooks for subclasses

    def remember(self, memory: Any) -> None:
        """Set the tables' `memory` field.

        Args:
            memory: Its new value.
        """
        self.tables = self.tables._replace(memory=memory)

    def replan(self) -> None:
        """Called when the rule's `update` returns True. It may read `counts()`, and may replace `tables`."""

    def forget_episode(self) -> None:
        """Called when an episode is abandoned, as when someone else has used a foreign env."""

    def restrict_actions(self, state: int, allowed: Bools) -> None:
        """Called when a foreign env's mask rules out actions. This writes -inf into each table named `q`.

        Args:
            state: The state, which has not been acted from yet.
            allowed: (A,): the actions that remain.
        """
        for name, table in _fields_within(self.tables):
            if name == "q" and np.shape(table)[-2:] == self.task.available.shape:
                table[..., state, ~allowed] = -np.inf

    def tables_by_state(self) -> list[Array]:
        """The tables whose row for a state is prefetched on a large model. By default, all that have such rows."""
        arrays = (table for _, table in _fields_within(self.tables) if isinstance(table, np.ndarray))
        return [
            table for table in arrays if table.shape[:1] == (self.task.n_states,) and table[0].nbytes <= 128
        ]

    def caught_up(self, rate: Rate) -> Rate:
        """A new schedule, advanced by the steps or episodes so far, for `change_setting` to put in the tables.

        Args:
            rate: What `step_size` returned.
        """
        catch_up(rate, self.steps, self.episodes)
        return rate

    # Learning

    def learn(
        self, steps: int | None = None, progress_bar: bool = False, *, episodes: int | None = None
    ) -> Self:
        """Learn for a number of transitions or of episodes. How they are split into calls makes no difference.

        Args:
            steps: The number of transitions.
            progress_bar: Whether to show progress.
            episodes: In place of `steps`, the number of episodes to finish. They are added to `episode_log`.

        Returns:
            The agent itself.

        Example:
            >>> agent = tg.agents.QLearning(gym.make("Taxi-v4"), seed=0).learn(episodes=3)
            >>> agent.episode_log.shape
            (3, 2)
        """
        if (steps is None) == (episodes is None):
            raise ValueError("give learn either steps or episodes")
        if steps is not None:
            return super().learn(steps, progress_bar)
        first, count = self.episodes, checks.integer("episodes", episodes)
        with progress(type(self).__name__, count, show=bool(progress_bar)) as report:
            return self.learn_to_episode(first + count, lambda: report(self.episodes - first))

    def learn_to_episode(self, total: int, between: Callable[[], None] = lambda: None) -> Self:
        """Learn until a total number of episodes is finished.

        Args:
            total: The value of `episodes` to reach.
            between: Called several times per second.

        Returns:
            The agent itself.

        Raises:
            ValueError: If episodes do not end.
        """
        if not (self.task.can_terminate or time_limit(self.env)):
            raise endless_episodes("episodes never end in this env", self.env)
        try:
            while record_until(self, total):
                with held_back():
                    self.advance(LONGEST_EPISODE)
                between()
        finally:
            record_until(self, 0)
        self.check_divergence()
        return self

    def advance(self, limit: int) -> bool:
        driver = self.driver
        with self._pace.timed(steps_before_pause(self, limit)) as steps:
            status = driver.run(self, steps)
        after_steps(self, status)
        return True

    def act(self, observation: Any, info: Mapping[str, Any] | None = None) -> Any:
        """Choose the next action of a hand-written loop, exploring as `learn` would.

        Args:
            observation: The observation that `env.reset` or `env.step` returned.
            info: The info that came with it, if it holds an action mask.

        Returns:
            An element of the env's action space.
        """
        state = self._arrive_by_hand(observation, info)
        action = self._stepper.act(self, state)
        self._proposed = state, action
        return self.task.actions.element(action)

    def update(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool = False,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        """Learn from one transition of a hand-written loop. It counts as `learn` would count it.

        Args:
            observation: The observation that was acted on.
            action: The action taken, which need not be the one that `act` chose.
            reward: The reward.
            next_observation: The observation that followed.
            terminated: Whether the episode reached an end state.
            truncated: Whether the episode was cut off, as by a time limit.
            info: The info that `env.step` returned, if it holds an action mask.

        Example:
            >>> env = gym.make("FrozenLake-v1")
            >>> agent = tg.agents.QLearning(env, seed=0)
            >>> observation, _ = env.reset(seed=0)
            >>> action = agent.act(observation)
            >>> next_observation, reward, terminated, truncated, _ = env.step(action)
            >>> agent.update(observation, action, reward, next_observation, terminated, truncated)
            >>> agent.steps
            1
        """
        task, stepper = self.task, self._stepper
        state = task.observations.index(observation)
        taken = task.actions.index(action)
        if not task.available[state, taken]:
            raise ValueError(f"action {taken} is not available in state {state}")
        if terminated:
            stepper.check_termination(self, task.observations.index(next_observation))
        self._take_by_hand(state)
        next_state = (
            task.observations.index(next_observation)
            if terminated
            else stepper.see(self, next_observation, info)
        )
        status = stepper.update(
            self, state, taken, float(reward), next_state, bool(terminated), bool(truncated)
        )
        self.follows_target &= self._proposed == (state, taken)
        self._proposed = NOWHERE, NOWHERE
        self._state_by_hand = next_state
        after_steps(self, status)

    def _arrive_by_hand(self, observation: Any, info: Mapping[str, Any] | None) -> int:
        self._take_by_hand(self.task.observations.index(observation))
        return self._stepper.see(self, observation, info)

    def _take_by_hand(self, state: int) -> None:
        """An episode goes on only from where the last `update` left it."""
        if "driver" in vars(self):
            self._drop_driver()
        if state != self._state_by_hand:
            self._abandon_episode()
            self._state_by_hand = state
        self._stepper.bind(self)

    def _abandon_episode(self) -> None:
        recent = self._episodes.recent
        self._env_state[:] = 0
        self._state_by_hand = NOWHERE
        if recent[0, LENGTH]:
            recent[TOTAL_REWARD] += recent[0, RETURN]
            recent[0] = 0
            self.forget_episode()

    def _flush(self) -> None:
        if "_stepper" in vars(self):
            with held_back():
                self._stepper.flush(self)

    def _drop_driver(self) -> None:
        self._flush()
        vars(self).pop("driver", None)

    def set_env(self, env: gym.Env[Any, Any]) -> None:
        """Go on learning in another env, from the start of an episode. `agent.env = env` does the same.

        All that the agent has learned stays. Unless the env is provably the same, the certificate no longer applies.

        Args:
            env: An env with the same spaces and available actions, in which states and actions keep their numbers.
                For mazes of your own, see `all_cells` in `tg.problems.gridworld`.
        """
        task = task_of(
            require_env(env), self.gamma, self.settings.get("reward_range"), self.settings.get("return_range")
        )
        available = self.task.available if task.foreign and self.task.foreign else task.available
        require_alike(self.env, env, np.array_equal(available, self.task.available))
        digests = env_identity.digests(env) if not task.has_table else {}
        try:
            same = env_identity.is_same(self.describe_env()["model"], env, digests)
        except ModelError:
            same = False
        for old, new in zip(enumerations(self.env), enumerations(env), strict=False):
            new.adopt(old.numbering())
        self._drop_driver()
        self._abandon_episode()
        vars(self).pop("_stepper", None)
        vars(self)["env"] = env
        self.task = dataclasses.replace(task, available=available)
        self.mixed_envs |= self.steps > 0 and not same
        self.largest_reward = max(self.largest_reward, *map(abs, task.reward_range or (0.0,)))
        self._env_digests = digests
        self._env_state = no_state(env)
        self._masked = np.resize(self._masked, task.n_states if task.foreign else 0)

    # What it has learned

    @property
    def estimate(self) -> Floats | None:
        if type(self).estimand is Estimand.POLICY:  # type: ignore[comparison-overlap]
            return None
        table: Floats | None = getattr(self.tables, "q", None)
        return getattr(self.tables, "v", None) if table is None else table

    @property
    def policy(self) -> Array:
        """(S,) greedy actions, or the (S, A) probabilities of a prediction agent or a stochastic policy.

        An agent without action values gives its tables' field `policy`, or else the frequencies of its `act`.
        """
        if self.target_policy is not None or has_action_values(self):
            return super().policy
        table, shape = getattr(self.tables, "policy", None), self.task.available.shape
        if isinstance(table, np.ndarray) and table.shape in (shape, shape[:1]):
            return table.copy()
        states = np.repeat(np.flatnonzero(self.task.available.any(1)), POLICY_DRAWS)
        pairs = states * shape[1] + self._draw_actions(states, new_stream(self.seeds(2)))
        return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape) / POLICY_DRAWS

    def choose(self, states: Ints, deterministic: bool) -> Ints:
        if not deterministic:
            return self._draw_actions(states, self._acting_rng)
        return super().choose(states, deterministic)

    def _keeps_to_target(self) -> bool:
        """Whether `act` seems to take only actions that `target_policy` takes."""
        assert self.target_policy is not None
        states = np.flatnonzero(self.task.available.any(1))
        states = np.resize(states, min(len(states) * POLICY_DRAWS, PROBE_DRAWS))
        return bool(self.target_policy[states, self._draw_actions(states, new_stream(self.seeds(2)))].all())

    def _draw_actions(self, states: Ints, rng: Stream) -> Ints:
        """The rule's actions at the start of an episode. It gets a copy of the tables, since `act` may write."""
        twin = copy.copy(self)
        twin.tables = _writable_copy(self.tables)
        twin.forget_episode()
        act = bound_act(self.rule, twin.tables, rng)
        has_actions = np.asarray(self.task.available[states].any(1)).tolist()
        actions = [act(state) if has else 0 for state, has in zip(states.tolist(), has_actions, strict=True)]
        return np.array(actions, np.int64)

    @property
    def episodes(self) -> int:
        """The number of episodes that have ended."""
        return int(self._episodes.recent[FINISHED])

    @property
    def episode_record(self) -> Floats:
        """(n, 2): the rows of `episode_log`, as an array."""
        return recorded(self._episodes)

    @property
    def episode_log(self) -> pd.DataFrame:
        """One row per episode of `learn(episodes=)`, with its undiscounted "return" and its "length"."""
        return as_frame(self.episode_record)

    @property
    def reward_so_far(self) -> float:
        """The sum of all rewards so far."""
        return float(self._episodes.recent[TOTAL_REWARD] + self._episodes.recent[0, RETURN])

    def cutoff_counts(self) -> Ints:
        """(S,): how many episodes were truncated in each state."""
        return self._episodes.cutoffs.copy()

    def counts(self) -> Counts:
        self._flush()
        return super().counts()

    def visit_counts(self) -> Ints:
        self._flush()
        return super().visit_counts()

    def report(self, delta: float = 0.05) -> dict[str, float]:
        return rollout_metrics(self._episodes.recent)

    def check_divergence(self) -> None:
        if self.can_diverge and self.steps:
            self._flush()
            horizon = 1 / max(1 - self.gamma, 1 / LONGEST_HORIZON)
            size = self._largest_so_far()
            if not size <= RUNAWAY * (self._largest_initial + (self.largest_reward or 1) * horizon):
                reached = f"its values reached {size:.3g} within {self.steps:,} steps"
                raise DivergenceError(f"{type(self).__name__} diverged: {reached}; lower its step size")

    def _largest_so_far(self) -> float:
        """Traces remember their largest error, so that the verdict does not depend on when it is sought."""
        peaks = [float(item.peak[0]) for _, item in _fields_within(self.tables) if isinstance(item, Traces)]
        return max(peaks) if peaks else self._largest_estimate()

    def _largest_estimate(self) -> float:
        if (estimate := self.estimate) is None:
            return 0.0
        real = self.task.available if estimate.ndim == 2 else True
        return float(np.abs(estimate).max(where=real, initial=0))

    # Storage

    def export_state(self) -> dict[str, Array]:
        self._flush()
        masks = {"available": self.task.available} if self._masked.any() else {}
        return super().export_state() | masks | {"episode_log": self.episode_record, "record": new_record()}

    def restore_state(self, stored: Mapping[str, Array]) -> None:
        self._drop_driver()
        if self.task.foreign and "available" in stored:
            for state in np.flatnonzero((stored["available"] != self.task.available).any(1)).tolist():
                self.restrict_actions(state, stored["available"][state])
                self.task.available[state] = stored["available"][state]
        # These two have another size in another kind of env, where they mean nothing.
        fresh = {"masked": self._masked, "env_state": self._env_state}
        fresh = {name: array for name, array in fresh.items() if array.shape != stored[name].shape}
        super().restore_state({**stored, **fresh, "record": self._episodes.record})
        self._episodes = self._episodes._replace(record=new_record(stored["episode_log"]))


def _fields_within(tables: Any) -> Iterator[tuple[str, Any]]:
    """The fields of nested named tuples, at every depth."""
    for name, value in zip(getattr(tables, "_fields", ()), tables or (), strict=False):
        yield name, value
        if isinstance(value, tuple):
            yield from _fields_within(value)


def _writable_copy(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(_writable_copy, value))
    if isinstance(value, np.ndarray):
        return value.copy() if value.flags.writeable else value
    return copy.deepcopy(value)
