"""An MDP's steps in compiled code, shared by the single envs and the vector env.

All that changes in an env is in its `env_state`: a uint64 array of its random stream, state and elapsed steps.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tabgym.mdp.model import MDP
from tabgym.mdp.sampler import sampler_of
from tabgym.support import checks
from tabgym.support.arrays import Array, Bools, Floats, Ints
from tabgym.support.categorical import draw
from tabgym.support.jit import bind, kernel
from tabgym.support.streams import Stream

STREAM, STATE, ELAPSED = range(3)
NO_LIMIT = 2**62

# Python calls these once per transition, so handing over the arrays costs more than the work does. Without
# Numba's reference counting that takes a third of the time; the price is that they cannot allocate.
scalar_kernel = kernel(forceinline=True, nogil=False, _nrt=False)


def new_env_state() -> Array:
    """An env state that is yet to be seeded and restarted."""
    return np.zeros(3, np.uint64)


@scalar_kernel
def restart(offsets: Ints, alias: Array, start_states: Ints, env_state: Array) -> Any:
    """Begin an episode, and return its first state."""
    state = start_states[draw(offsets, alias, 0, env_state)]
    env_state[STATE] = state
    env_state[ELAPSED] = 0
    return state


@scalar_kernel
def transition(
    offsets: Ints, alias: Array, next_state: Ints, reward: Floats, ends: Bools, pair: int, stream: Stream
) -> tuple[Any, Any, Any]:
    """Draw from an available pair. Returns next state, reward and terminated."""
    outcome = draw(offsets, alias, pair, stream)
    return next_state[outcome], reward[outcome], ends[outcome]


@scalar_kernel
def advance(
    offsets: Ints,
    alias: Array,
    next_state: Ints,
    reward: Floats,
    ends: Bools,
    n_actions: int,
    time_limit: int,
    env_state: Array,
    action: int,
) -> tuple[Any, Any, Any, Any, Any]:
    """Act in a state that has actions. Returns next state, reward, terminated, truncated and replaced."""
    first_pair = np.int64(env_state[STATE]) * n_actions
    pair: Any = first_pair + action
    replaced = offsets[pair] == offsets[pair + 1]
    if replaced:
        pair = first_pair
        while offsets[pair] == offsets[pair + 1]:
            pair += 1
    state, paid, terminated = transition(offsets, alias, next_state, reward, ends, pair, env_state)
    env_state[STATE] = state
    env_state[ELAPSED] += np.uint64(1)
    return state, paid, terminated, np.int64(env_state[ELAPSED]) >= time_limit, replaced


class Dynamics:
    """One model's arrays as the kernels take them, and the scalar kernels bound to those arrays."""

    def __init__(self, mdp: MDP) -> None:
        sampler = sampler_of(mdp)
        offsets, next_state, _, reward, terminated = mdp.outcomes
        self.pairs = offsets, sampler.pairs.alias, next_state, reward, terminated
        self.starts = sampler.starts.offsets, sampler.starts.alias, sampler.start_states
        self.masks = mdp.available.view(np.int8)
        self.common_mask: Array | None = self.masks[0] if mdp.available.all() else None
        self.restart = bind(restart, self.starts, (new_env_state(),))

    @cached_property
    def transition(self) -> Callable[..., Any]:
        """Compiled on first use, as is `advance`, since an agent's own loop needs neither."""
        return bind(transition, self.pairs, (0, new_env_state()))

    @cached_property
    def advance(self) -> Callable[..., Any]:
        """`advance(time_limit, env_state, action)`."""
        return bind(advance, (*self.pairs, self.masks.shape[1]), (NO_LIMIT, new_env_state(), 0))


_dynamics: WeakKeyDictionary[MDP, Dynamics] = WeakKeyDictionary()


def dynamics_of(mdp: MDP) -> Dynamics:
    """Built once for a model, however many envs use it."""
    if mdp not in _dynamics:
        _dynamics[mdp] = Dynamics(mdp)
    return _dynamics[mdp]


def checked_indices(name: str, values: Any, size: int) -> Ints:
    """`checks.indices`, without the microseconds that NumPy's reductions add to a small batch."""
    array = np.asarray(values)
    if array.dtype.kind == "i" and _all_below(size, (wide := array.astype(np.int64, copy=False)).ravel()):
        return wide
    return checks.indices(name, array, size)


@kernel(nogil=False)
def _all_below(size: int, values: Ints) -> bool:
    outside: Any = 0
    for i in range(len(values)):
        outside += np.uint64(values[i]) >= np.uint64(size)
    return not outside
