"""Which state an env's observation is, for a policy that was learned or planned elsewhere."""

from typing import Any

import gymnasium as gym

from tabgym.mdp import observations
from tabgym.mdp.build.gym_wrappers import wrappers
from tabgym.mdp.build.spaces import SpaceIndex


def numbering_of(env: Any) -> Any:
    """The wrapper that numbers an env's observations as they appear, or None."""
    return next((layer for layer in wrappers(env) if hasattr(type(layer), "known_state")), None)


def observation_reader(space: gym.Space[Any], numbering: Any = None, model: Any = None) -> Any:
    """A function from an observation in `space` to a policy's state, or to None if `numbering` has not met it.

    The policy numbers its states as the `numbering` that it learned under does, or else by the observations that
    its `model` remembers, or else in the order of the space.
    """
    if numbering is not None:
        return numbering.known_state
    if getattr(model, "observations", None) is not None:
        return observations.state_finder(model)
    return in_order(space, model).index


def in_order(space: gym.Space[Any], model: Any = None) -> SpaceIndex:
    """The elements of a space in order, which must be as many as the states of `model`, if there is one."""
    states = SpaceIndex(space, "observation")
    if model is not None and states.size != len(model.available):
        raise ValueError(
            f"the env has {states.size:,} observations, but the model {len(model.available):,} states"
        )
    return states
