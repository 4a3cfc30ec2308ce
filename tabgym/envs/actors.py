"""A policy in any form as a function that acts in a Gymnasium env."""

import copy
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from tabgym.envs.base import TabularEnv
from tabgym.envs.simulator import SimulatorEnv
from tabgym.envs.trust import keeps_actions
from tabgym.errors import ModelError
from tabgym.mdp import observations, policies
from tabgym.mdp.build.gym_wrappers import action_mask, changing_wrappers, table_holder
from tabgym.mdp.build.spaces import SpaceIndex
from tabgym.mdp.model import MDP
from tabgym.mdp.numbering import in_order, numbering_of, observation_reader
from tabgym.support import checks
from tabgym.support.arrays import Floats

Actor = Callable[[Any, Mapping[str, Any], bool], Any]
"""Takes an observation, its info and whether it begins an episode. Returns an action."""


def named_model(env: gym.Env[Any, Any]) -> Any:
    """The MDP or simulator whose names describe the env's observations and actions, or None."""
    core = env.unwrapped
    if isinstance(core, TabularEnv) and keeps_actions(env):
        return core.mdp
    return core if isinstance(core, SimulatorEnv) and not changing_wrappers(env) else None


def actor(env: gym.Env[Any, Any], policy: Any, rng: np.random.Generator) -> Actor:
    """See `rollout` for the forms of `policy`."""
    model = named_model(env)
    if policy is None:
        return _uniform(env, rng)
    if policies.is_agent(policy):
        return _as_trained(env, policy, _predicting(env, policy))
    if callable(policy):
        return _calling(policy, model, rng)
    if (numbering := _numbering(env)) is not None and _skips_numbers(policy, numbering.env):
        inner = actor(numbering.env, policy, rng)
        return lambda observation, info, first: inner(info["observation"], info, first)
    actions = SpaceIndex(env.action_space, "action")
    if getattr(model, "horizon", None) is None and (plan := _plan_by_time(policy)) is not None:
        return _timed(env, *plan, actions, rng)
    if model is None and hasattr(policy, "items") and _names_actions(policy):
        try:
            model = MDP.from_gym(env, gamma=1)
        except ModelError:
            raise ValueError(
                "the policy names its actions, but this env's are numbers: pass the Solution"
            ) from None
    # An array may hold unavailable actions, which `step` replaces.
    if model is not None and (hasattr(policy, "items") or np.asarray(policy).dtype.kind not in "biuf"):
        policy = policies.as_probabilities(policy, model)
    if hasattr(policy, "items"):
        row_of = _rows_by_name(policies.choices_by_name(policy), actions)
    else:
        row_of = _rows(env, getattr(policy, "policy", policy), getattr(policy, "mdp", None), actions)
    return lambda observation, info, first: actions.element(_draw(row_of(observation), observation, rng))


def _numbering(env: gym.Env[Any, Any]) -> Any:
    """The `Enumerate` whose numbers are the env's observations, or None."""
    numbering = numbering_of(env)
    return (
        numbering if numbering is not None and numbering.observation_space is env.observation_space else None
    )


def _skips_numbers(policy: Any, inner: gym.Env[Any, Any]) -> bool:
    """Whether a policy was made for the env inside an `Enumerate`, so that it knows nothing of the numbers."""
    if hasattr(policy, "items"):
        return any(isinstance(state, tuple) for state in policies.choices_by_name(policy))
    source = getattr(policy, "mdp", None)
    if source is None or source.log is not None:
        return source is not None and isinstance(source.state_name(0), tuple)
    if (shown := source.observations) is not None:
        return observations.take(shown, 0) in inner.observation_space
    try:
        return bool(MDP.from_gym(inner, gamma=1).n_states == source.n_states)
    except ModelError:
        return False


def _as_trained(env: gym.Env[Any, Any], agent: Any, act: Actor) -> Actor:
    """An agent's actor, which is given each observation under the number that it had in the agent's own env."""
    home = getattr(agent, "env", None)
    if not isinstance(home, gym.Env) or home is env:
        return act
    known, shown = _numbering(home), _numbering(env)
    source = named_model(home)
    read_mask = _mask_reader(env)
    space = env.observation_space if shown is None else shown.env.observation_space
    if source is not None and named_model(env) is not None:  # both show their states' indices
        in_order(space, source)
        return act
    as_at_home = source is None or (
        getattr(source, "observations", None) is None and space == home.observation_space
    )
    if known is None and as_at_home:
        if shown is None:
            return act
        return lambda observation, info, first: act(info["observation"], info, first)
    find = observation_reader(space, known, source)

    def act_as_trained(observation: Any, info: Mapping[str, Any], first: bool) -> Any:
        if (state := find(observation if shown is None else info["observation"])) is not None:
            return act(state, info, first)
        # As in `evaluate`, an observation that the agent has never seen gets the first available action.
        mask = read_mask(observation, info)
        return SpaceIndex(env.action_space, "action").element(0 if mask is None else int(mask.argmax()))

    return act_as_trained


def _names_actions(policy: Any) -> bool:
    """Whether a policy by name calls some action by a word, which only the env's model can look up."""
    choices = policies.choices_by_name(policy).values()
    return any(
        isinstance(a, str) for choice in choices for a in (choice if hasattr(choice, "keys") else [choice])
    )


def _plan_by_time(policy: Any) -> tuple[Any, MDP | None] | None:
    """A finite-horizon solution's policies by time, and the model without a horizon that they are for."""
    source = getattr(policy, "mdp", None)
    if source is not None and source.horizon is not None and np.ndim(policy.v) == 1:
        return policy.policy.reshape(source.horizon, -1, *policy.policy.shape[1:]), source.base
    return (
        (policy.policy, source)
        if hasattr(policy, "policy") and np.ndim(getattr(policy, "v", 0)) == 2
        else None
    )


def _timed(
    env: gym.Env[Any, Any], plan: Any, source: MDP | None, actions: SpaceIndex, rng: np.random.Generator
) -> Actor:
    rows_at = functools.cache(lambda time: _rows(env, plan[time], source, actions))
    time = 0

    def act(observation: Any, info: Mapping[str, Any], first: bool) -> Any:
        nonlocal time
        time = 0 if first else time + 1
        if time == len(plan):
            raise ValueError(f"the policy covers {time} steps: give the env max_episode_steps={time}")
        return actions.element(_draw(rows_at(time)(observation), observation, rng))

    return act


def _mask_reader(env: gym.Env[Any, Any]) -> Callable[[Any, Mapping[str, Any]], Any]:
    space = env.action_space
    if not isinstance(space, gym.spaces.Discrete):
        return lambda observation, info: None
    return lambda observation, info: action_mask(env, observation, info, int(space.n))


def _uniform(env: gym.Env[Any, Any], rng: np.random.Generator) -> Actor:
    space = copy.deepcopy(env.action_space)
    read_mask = _mask_reader(env)
    space.seed(int(rng.integers(2**32)))

    def act(observation: Any, info: Mapping[str, Any], first: bool) -> Any:
        mask = read_mask(observation, info)
        if not isinstance(space, gym.spaces.Discrete):
            parts = info.get("action_mask")
            return space.sample(parts if isinstance(parts, tuple | dict) else None)
        if mask is None:
            return space.sample()
        # `space.sample(mask)` draws the same, but its checks take longer than a step does.
        allowed = mask.nonzero()[0]
        return space.start + (allowed[space.np_random.integers(len(allowed))] if len(allowed) else 0)

    return act


def _predicting(env: gym.Env[Any, Any], agent: Any) -> Actor:
    # Where a table defines every action its mask is only advice, which a tabular agent's policy ignores.
    ignores_mask = table_holder(env) is not None and isinstance(getattr(agent, "policy", None), np.ndarray)
    wants_mask = policies.takes(agent.predict, "action_masks") and not ignores_mask
    has_memory = policies.takes(agent.predict, "episode_start") and policies.takes(agent.predict, "state")
    read_mask, memory = _mask_reader(env), None

    def act(observation: Any, info: Mapping[str, Any], first: bool) -> Any:
        nonlocal memory
        options = {"state": memory, "episode_start": np.array([first])} if has_memory else {}
        if wants_mask and (mask := read_mask(observation, info)) is not None:
            options["action_masks"] = mask
        action, memory = agent.predict(observation, deterministic=True, **options)
        return np.asarray(action)[()]

    return act


def _calling(function: Callable[[Any], Any], model: Any, rng: np.random.Generator) -> Actor:
    if model is None:
        return lambda observation, info, first: function(observation)
    find_action = policies.finder("action", model.action_names)
    names, choose = model.state_names, policies.by_state_index(function, model)

    def act(state: Any, info: Mapping[str, Any], first: bool) -> Any:
        choice = choose(state)
        try:
            if not (hasattr(choice, "items") or isinstance(choice, list) or np.ndim(choice)):
                return find_action(choice)
            row = policies.choice_probabilities(choice, find_action, model.n_actions)
            cumulative = checks.distributions("it", row).cumsum()
        except (TypeError, ValueError) as cause:
            raise ValueError(f"the policy in state {names[state]!r}: {cause}") from None
        return _draw(cumulative, names[state], rng)

    return act


def _rows(
    env: gym.Env[Any, Any], policy: Any, source: MDP | None, actions: SpaceIndex
) -> Callable[[Any], Floats]:
    """A function from an observation to cumulative probabilities, for an array that was planned on `source`."""
    if named_model(env) is not None:
        source = None
    if source is not None and _shows_tuples(env, source):
        by_state = zip(
            source.state_names, policies.policy_probabilities(policy, source.available), strict=True
        )
        padding = 0, max(0, actions.size - source.n_actions)
        return _rows_by_name({state: np.pad(row, padding) for state, row in by_state if row.any()}, actions)
    find = observation_reader(env.observation_space, model=source)
    n_states = in_order(env.observation_space).size if source is None else source.n_states
    table = checks.floats("policy", policy)
    available = np.ones((n_states, actions.size), bool)
    if table.shape == available.shape:  # the row of a state without actions is all zeros
        available[~table.any(axis=1)] = False
    cumulative = policies.policy_probabilities(table, available).cumsum(axis=1)
    return lambda observation: cumulative[find(observation)]


def _shows_tuples(env: gym.Env[Any, Any], mdp: Any) -> bool:
    """Whether the env's observations can be the model's state names, as they are for a model of its log."""
    named = mdp.observations is None and isinstance(mdp.state_name(0), tuple)
    return named and not isinstance(env.observation_space, gym.spaces.Discrete) and mdp.horizon is None


def _rows_by_name(choices: Mapping[Hashable, Any], actions: SpaceIndex) -> Callable[[Any], Floats]:
    rows = {}
    for state, choice in choices.items():
        if choice is not None and np.all(choice == choice):
            row = policies.choice_probabilities(choice, actions.index, actions.size)
            rows[observations.name_of(state)] = checks.distributions(f"policy[{state!r}]", row).cumsum()
    return lambda observation: rows.get(observations.name_of(observation), np.zeros(1))


def _draw(cumulative: Floats, observation: Any, rng: np.random.Generator) -> int:
    if not cumulative[-1]:
        raise ValueError(f"the policy gives no action in state {observation!r}")
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
