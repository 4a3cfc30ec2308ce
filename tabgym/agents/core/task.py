"""All that a learner is told about its environment beforehand."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from tabgym.agents.core.env_state import described_simulator
from tabgym.envs.base import TabularEnv
from tabgym.envs.trust import described_core, keeps_actions
from tabgym.mdp.build.gym_wrappers import wrappers
from tabgym.mdp.build.spaces import SpaceIndex
from tabgym.mdp.model import MDP
from tabgym.mdp.settings import checked_return_range
from tabgym.support import checks
from tabgym.support.arrays import Bools, Floats

DEFAULT_GAMMA = 0.99
NOTICEABLE_COST = 0.03
"""A cost per step wears off an overestimate soon enough if it exceeds this share of the largest reward."""


@dataclass(frozen=True)
class Task:
    """What an env declares about itself. It holds no transition probabilities.

    Attributes:
        observations: The numbering of the observations.
        actions: The numbering of the actions.
        available: (S, A): which actions can be taken. A foreign env's masks narrow it as states are visited.
        terminal: (S,): the states that are known to be end states, and so are worth 0.
        gamma: The discount factor.
        reward_range: The least and the largest reward, if they are known.
        can_terminate: Whether an episode may end other than by a time limit.
        foreign: Whether the env is neither a tabgym MDP nor a `SimulatorEnv`, or is under a wrapper that changes it.
        has_table: Whether a tabgym MDP describes the env.
        markov: False if the env or a wrapper has the attribute `markov = False`.
        horizon: The number of steps of a problem made by `mdp.with_horizon`, or None.
        return_range: The least and the largest discounted return, if the user has declared them.
        start: (S,): the distribution of first states, if the env declares it.
        step_cost: The least cost of a step that does not end the episode, where a table shows one at gamma = 1.
    """

    observations: SpaceIndex
    actions: SpaceIndex
    available: Bools
    terminal: Bools
    gamma: float
    reward_range: tuple[float, float] | None
    can_terminate: bool
    foreign: bool
    has_table: bool = False
    markov: bool = True
    horizon: int | None = None
    return_range: tuple[float, float] | None = None
    start: Floats | None = None
    step_cost: float = 0.0

    @property
    def n_states(self) -> int:
        """The number of observations."""
        return self.observations.size

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return self.actions.size

    @property
    def n_pairs(self) -> int:
        """The number of available state-action pairs."""
        return int(np.count_nonzero(self.available))

    @property
    def errors_fade(self) -> bool:
        """Whether backups forget an early error in the values, as they do under a discount or a finite horizon."""
        return self.gamma < 1 or self.horizon is not None

    @property
    def charges_steps(self) -> bool:
        """Whether every step costs enough to wear off an overestimate, as in a shortest-path problem."""
        best = self.reward_range[1] if self.reward_range else 0.0
        return best < 0 or self.step_cost > NOTICEABLE_COST * best

    def declared_rewards(self, purpose: str) -> tuple[float, float]:
        """The reward range, which `purpose` cannot do without."""
        if self.reward_range is None:
            raise ValueError(f"{purpose} needs the range of rewards: give the agent reward_range=(low, high)")
        return self.reward_range


def require_env(env: Any) -> gym.Env[Any, Any]:
    """`env`, if it is one."""
    if not isinstance(env, gym.Env):
        how = "gym.make(id) or tg.envs.EpisodicEnv(mdp) makes one"
        raise ValueError(f"an agent needs a Gymnasium env, not a {type(env).__name__}: {how}")
    return env


def require_alike(old: gym.Env[Any, Any], new: gym.Env[Any, Any], same_available: bool) -> None:
    """Refuse a new env in which what was learned in the old one would mean something else."""
    models = [core.mdp for env in (old, new) if (core := described_core(env)) is not None]
    if (new.observation_space, new.action_space) != (old.observation_space, old.action_space):
        fault = "must have the same observation and action spaces as the old one"
    elif len(models) == 2 and (moved := _first_moved(*models)):
        fault = f"must number its states and actions as the old one does, but {moved}"
    elif not same_available:
        fault = "must have the same available actions as the old one"
    else:
        return
    on_grids = len(models) == 2 and all((mdp.base or mdp).layout for mdp in models)
    advice = ". For maps of one size, make both with tg.problems.gridworld(map, all_cells=True)"
    raise ValueError(f"the new env {fault}{advice if on_grids else ''}")


def _first_moved(old: MDP, new: MDP) -> str | None:
    """A number that has another name in the new model, unless the two name theirs in unrelated ways."""
    for kind, before, after in (
        ("state", old.state_names, new.state_names),
        ("action", old.action_names, new.action_names),
    ):
        if set(before).isdisjoint(after):
            continue
        for number, (name, new_name) in enumerate(zip(before, after, strict=True)):
            if name != new_name:
                return f"{kind} {number} was {name!r} and is now {new_name!r}"
    return None


def default_gamma(env: gym.Env[Any, Any]) -> Any:
    """The discount factor of the env's MDP, or of the env itself."""
    core = env.unwrapped
    return getattr(core.mdp if isinstance(core, TabularEnv) else core, "gamma", DEFAULT_GAMMA)


def task_of(env: gym.Env[Any, Any], gamma: float, reward_range: Any, return_range: Any) -> Task:
    """Read the task off an env. A range that is given overrides what the env says."""
    observations = SpaceIndex(env.observation_space, "observation")
    actions = SpaceIndex(env.action_space, "action")
    shape = observations.size, actions.size
    checks.memory(f"a table of {shape[0]:,} states and {shape[1]:,} actions", 32 * shape[0] * shape[1])
    if reward_range is not None:
        reward_range = checks.interval("reward_range", reward_range)
    return_range = checked_return_range(return_range)

    if (core := described_core(env)) is not None:
        mdp = core.mdp
        if reward_range is not None:
            low, high = mdp.outcomes.reward.min(), mdp.outcomes.reward.max()
            if low < reward_range[0] or high > reward_range[1]:
                raise ValueError(f"the env's rewards run from {low:g} to {high:g}, outside {reward_range=}")
        known = observations, actions, mdp.available, mdp.terminal, gamma, reward_range or mdp.reward_range
        return Task(
            *known,
            mdp.can_terminate,
            foreign=False,
            has_table=True,
            horizon=mdp.horizon,
            return_range=return_range,
            start=mdp.start,
            step_cost=mdp.step_cost if gamma == 1 else 0.0,
        )

    if (simulator := described_simulator(env)) is not None:
        if return_range is None and gamma == simulator.gamma:
            return_range = simulator.return_range
        rewards = reward_range or simulator.reward_range
        known = observations, actions, simulator.available, simulator.terminal, gamma, rewards
        return Task(
            *known,
            simulator.can_terminate,
            foreign=False,
            return_range=return_range,
            start=simulator.start,
            horizon=simulator.horizon,
        )

    inner: Any = env.unwrapped
    available = inner.mdp.available if keeps_actions(env) else np.ones(shape, bool)
    markov = all(getattr(layer, "markov", True) for layer in (*wrappers(env), inner))
    declared = observations, actions, available, np.asarray(~available.any(1)), gamma, reward_range
    horizon = inner.mdp.horizon if keeps_actions(env) else None
    return Task(
        *declared, can_terminate=True, foreign=True, markov=markov, horizon=horizon, return_range=return_range
    )
