"""The env as a compiled loop sees it: a table of outcomes, or what surrounds a simulator."""

import math
from typing import Any, NamedTuple

import numpy as np

from tabgym.envs.dynamics import ELAPSED, STATE, STREAM
from tabgym.mdp.sampler import ARRIVALS, REWARD
from tabgym.support.arrays import Array, Bools, Floats, Ints
from tabgym.support.categorical import draw
from tabgym.support.jit import from_bits, inline, prefetch
from tabgym.support.streams import below

MOST_PREFETCHED_ACTIONS = 16


@inline
def index(value: Any) -> Any:
    """An int64 that the compiler knows is not negative, which spares it the check for wrapping around."""
    return np.int64(np.uint32(value))


class TableView(NamedTuple):
    """A model to draw from."""

    offsets: Ints
    alias: Array
    start_offsets: Ints
    start_alias: Array
    start_states: Ints
    n_actions: int
    time_limit: float
    resets: bool


class Place(NamedTuple):
    """One agent's place in a model, and what it has seen there."""

    seen: Array
    """uint8: how often each outcome came up, modulo 256. So small a table stays in the cache for longer."""
    wraps: Ints
    """How often each entry of `seen` has passed 255."""
    env_state: Array
    envs_own_state: Array
    rows_to_prefetch: Ints
    """For each table with one row per state: its address relative to `seen`, and a row's size, in bytes."""


@inline
def is_available(env: TableView, state: int, action: int) -> bool:
    """Whether a state has such an action."""
    pair: Any = np.uint64(state * env.n_actions + action)
    in_range = np.uint64(action) < np.uint64(env.n_actions)
    return bool(in_range and env.offsets[pair] != env.offsets[pair + np.uint64(1)])


@inline
def draw_outcome(env: TableView, place: Place, state: int, action: int) -> Any:
    """The row of a random outcome."""
    return draw(env.offsets, env.alias, state * env.n_actions + action, place.env_state)


@inline
def take(env: TableView, place: Place, outcome: Any) -> tuple[int, float, bool]:
    """Count an outcome, and return its next state, reward and terminated."""
    place.seen[outcome] += np.uint8(1)
    if place.seen[outcome] == 0:
        place.wraps[outcome] += 1
    arrival = index(env.alias[outcome, ARRIVALS])
    return arrival >> 1, from_bits(env.alias[outcome, REWARD]), arrival & 1 == 1


@inline
def restart(env: TableView, place: Place, state: int) -> Any:
    """The state that follows an episode that has ended in `state`."""
    if not env.resets:
        return state
    return index(env.start_states[draw(env.start_offsets, env.start_alias, 0, place.env_state)])


@inline
def update_env(place: Place, state: int, elapsed: float) -> None:
    """Leave the env where `env.step` would have left it."""
    place.env_state[STATE] = state
    place.env_state[ELAPSED] = elapsed
    for field in range(len(place.env_state)):
        place.envs_own_state[field] = place.env_state[field]


@inline
def prefetch_draw(env: TableView, place: Place, state: int, action: int) -> Any:
    """Start loading the row that `draw_outcome` will read, by a look at its random number. Returns that row."""
    pair: Any = np.uint64(state * env.n_actions + action)
    stream = place.env_state[STREAM]
    row = env.offsets[pair] + below(place.env_state, env.offsets[pair + np.uint64(1)] - env.offsets[pair])
    place.env_state[STREAM] = stream
    prefetch(env.alias, row * env.alias.shape[1])
    return row


@inline
def prefetch_arrival(env: TableView, place: Place, row: int, outcome: Any, alone: bool) -> None:
    """Start loading what `take`, the update and the next action will read, after a draw from `row`.

    An agent that is `alone` also loads the draws of all the next state's actions, which saves it one wait per step.
    Their place is guessed, since `offsets` would have to be waited for. That is exact if all pairs have equally
    many outcomes, and harmless otherwise.
    """
    state = index(env.alias[np.uint64(row), ARRIVALS] >> np.uint64(32 * (np.int64(outcome) != row))) >> 1
    prefetch(env.alias, np.int64(outcome) * env.alias.shape[1])
    prefetch(place.seen, outcome)
    tables = place.rows_to_prefetch
    for table in range(len(tables)):
        start = tables[table, 0] + state * tables[table, 1]
        prefetch(place.seen, start)
        prefetch(place.seen, start + tables[table, 1] - 1)
    if alone and env.n_actions <= MOST_PREFETCHED_ACTIONS:
        per_pair = len(env.alias) / (len(env.offsets) - 1)
        stream = place.env_state[STREAM]
        within = below(place.env_state, int(per_pair))
        place.env_state[STREAM] = stream
        for pair in range(state * env.n_actions, (state + 1) * env.n_actions):
            prefetch(env.alias, (int(pair * per_pair) + within) * env.alias.shape[1])


class SimulatorView(NamedTuple):
    """What a `SimulatorEnv` declares, one agent's state in it, and room for the samples."""

    available: Bools
    terminal: Bools
    cumulative_start: Floats
    lowest_reward: float
    highest_reward: float
    episodes_end: bool
    time_limit: float
    resets: bool
    state: Ints
    pairs: Ints
    next_states: Ints
    rewards: Floats
    ends: Bools
    bad_result: Floats
    """The last result, if it was no transition."""


@inline
def is_transition(env: SimulatorView, state: Any, reward: Any, terminated: Any) -> bool:
    """Whether a simulator's result is one that its env allows."""
    return bool(
        0 <= state < len(env.terminal)
        and state == int(state)
        and env.lowest_reward <= reward <= env.highest_reward
        and math.isfinite(reward)
        and (terminated == 0 or (terminated == 1 and env.episodes_end))
    )


@inline
def start_at(env: SimulatorView, quantile: float) -> Any:
    """The first state of an episode, for a uniform random number."""
    low, high = 0, len(env.cumulative_start) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if env.cumulative_start[middle] <= quantile else (low, middle)
    return index(low)


@inline
def hold(
    env: SimulatorView, row: int, state: int, action: int, next_state: int, reward: float, terminated: bool
) -> None:
    """Keep a sample for the tally."""
    env.pairs[row] = state * env.available.shape[1] + action
    env.next_states[row] = next_state
    env.rewards[row] = reward
    env.ends[row] = terminated
