"""Choosing actions from action values, in which an unavailable action is -inf. Ties break at random."""

import math
from typing import Any, NamedTuple

import numpy as np

from tabgym.agents.core.schedules import SMALLEST, VISITS, Rate, Schedule, as_rate, current
from tabgym.support.arrays import Floats, Ints
from tabgym.support.jit import inline, opaque, pick
from tabgym.support.streams import Stream, below, bits, uniform

HALF_WORD = 2.0**32
LOWEST = float(np.finfo(float).min)


class Exploration(NamedTuple):
    """Epsilon-greedy or softmax. If the schedule goes by visits, each state has its own count."""

    softmax: bool
    decay: Rate
    visits: Ints


def exploration(epsilon: Any, temperature: Schedule | None, gamma: float, n_states: int) -> Exploration:
    """Softmax if a temperature is given, and epsilon-greedy otherwise."""
    if temperature is None:
        rate = as_rate("epsilon", epsilon, gamma)
    else:
        rate = as_rate("temperature", temperature, gamma, math.inf)
        if rate.start == 0:
            raise ValueError("temperature must be positive; epsilon=0 is greedy")
        rate = rate._replace(floor=max(rate.floor, SMALLEST))
    return Exploration(temperature is not None, rate, np.zeros(n_states, np.int64))


@inline
def best_value(q: Floats, state: int) -> float:
    """The largest action value of a state.

    Args:
        q: (S, A) action values.
        state: The state's index.
    """
    best = -math.inf
    for action in range(q.shape[1]):
        best = best if best > q[state, action] else q[state, action]
    return float(best)


@inline
def epsilon_greedy(q: Floats, state: int, epsilon: float, rng: Stream) -> int:
    """Draw any available action with probability epsilon, and otherwise a best one.

    Args:
        q: (S, A) action values; -inf marks an unavailable action.
        state: The state's index.
        epsilon: The probability of a random action.
        rng: The random stream that the rule was given.
    """
    # Both actions are found, since a branch that goes either way at random costs more than either.
    random = bits(rng)
    explores = np.int64(random >> np.uint64(32)) < epsilon * HALF_WORD
    guess = (np.int64(np.uint32(random)) * q.shape[1]) >> 32
    winner, best, runner_up = ranked(q, state)
    mask = opaque(-np.int64(explores))
    action: int = winner ^ ((winner ^ guess) & mask)
    if (mask & (q[state, guess] >= LOWEST)) | (~mask & (best > runner_up)):
        return action
    return _any_from(q, state, LOWEST if explores else best, rng)


@inline
def greedy(q: Floats, state: int, rng: Stream) -> int:
    """A best action."""
    winner, best, runner_up = ranked(q, state)
    return winner if best > runner_up else _any_from(q, state, best, rng)


@inline
def ranked(q: Floats, state: int) -> tuple[int, float, float]:
    """The first best action, its value, and the best value among the others."""
    best, winner, runner_up = q[state, 0], 0, -math.inf
    for action in range(1, q.shape[1]):
        value = q[state, action]
        winner = pick(value > best, action, winner)
        runner_up = max(runner_up, min(value, best))
        best = max(value, best)
    return winner, best, runner_up


@inline
def _any_from(q: Floats, state: int, threshold: float, rng: Stream) -> int:
    """One of the actions that are worth at least `threshold`, at random."""
    guess: int = below(rng, q.shape[1])
    if q[state, guess] >= threshold:  # as it usually is, and much quicker than counting
        return guess
    candidates = 0
    for action in range(q.shape[1]):
        candidates += q[state, action] >= threshold
    chosen, seen, passed = below(rng, candidates), 0, 0
    for action in range(q.shape[1] - 1):
        seen += q[state, action] >= threshold
        passed += seen <= chosen
    return passed


@inline
def softmax(q: Floats, state: int, temperature: float, rng: Stream) -> int:
    """Draw an action with probability in proportion to exp(q / temperature).

    Args:
        q: (S, A) action values; -inf marks an unavailable action.
        state: The state's index.
        temperature: A positive number; the smaller, the greedier.
        rng: The random stream that the rule was given.
    """
    best, total, chosen = best_value(q, state), 0.0, 0
    for action in range(q.shape[1]):
        weight = math.exp((q[state, action] - best) / temperature)
        total += weight
        chosen = action if uniform(rng) * total < weight else chosen
    return chosen


@inline
def explore(how: Exploration, q: Floats, state: int, rng: Stream) -> int:
    """An action of the behaviour policy."""
    amount = current(how.decay, how.visits, state)
    return softmax(q, state, amount, rng) if how.softmax else epsilon_greedy(q, state, amount, rng)


@inline
def expected_value(how: Exploration, q: Floats, state: int) -> float:
    """The mean of q[state] under the behaviour policy."""
    amount = current(how.decay, how.visits, state)
    best = best_value(q, state)
    total = weighted = 0.0
    for action in range(q.shape[1]):
        if q[state, action] >= LOWEST:
            weight = math.exp((q[state, action] - best) / amount) if how.softmax else 1.0
            total += weight
            weighted += weight * q[state, action]
    return weighted / total if how.softmax else (1 - amount) * best + amount * weighted / total


@inline
def count_state(how: Exploration, state: int) -> None:
    """Count a visit to a state, for an exploration schedule that goes by visits."""
    if how.decay.clock == VISITS:
        how.visits[state] += 1
